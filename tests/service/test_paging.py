def test_list_calls_fetch_every_page(site, monkeypatch):
    monkeypatch.setattr("radloop_client.connection._PAGE_SIZE", 2)
    project = site.project(reads_per_image=2, evaluation_reads_per_image=2)
    site.add_images(project, 5)
    for answer in ("present", "absent"):
        reader = site.user("reader", project)
        while task := reader.next_task(project):
            reader.flag(task.task_id, answer)
            reader.submit_read(task.task_id, {"Mass": answer})
    cycles = [site.admin.start_cycle(project, batch_size=size).id for size in (10, 11, 12)]
    for cycle in cycles:
        site.admin.cancel_cycle(cycle)

    images = [image.id for image in site.admin.images(project).images]
    assert len(set(images)) == 5
    some = site.admin.images(project, offset=1, limit=3)
    assert (some.total, [image.id for image in some.images]) == (5, images[1:4])
    assert set(site.admin.disputes(project).image_ids) == set(images)
    assert len({flag.id for flag in site.admin.flags(project)}) == 10
    assert [cycle.id for cycle in site.admin.cycles(project)] == cycles[::-1]
    events = [event.id for event in site.admin.audit_events(limit=5)]
    assert len(events) == 5 and events == sorted(set(events), reverse=True)

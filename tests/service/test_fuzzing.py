"""Schemathesis sends what the OpenAPI document allows, and what it does not. Nothing may answer 500."""

import os
from contextlib import closing

import pytest
import schemathesis
from hypothesis import Phase, given, settings, strategies

from tests.support.site import Site, drain

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 6))


@pytest.mark.timeout(50 * EXAMPLES)
def test_no_request_gets_a_500(servers, tmp_path):
    """On Postgres, which refuses more than SQLite does."""
    with closing(Site(**servers.settings(), data_dir=tmp_path, predict_timeout_seconds=0.1)) as site:
        project, admin = site.project(), site.admin
        site.add_images(project, 6)
        [task] = drain(admin, project, limit=1)
        admin.change_user("admin", can_reidentify=True)
        known = {
            "project_id": project,
            "image_id": str(task.image_id),
            "task_id": str(task.task_id),
            "finding_id": 1,
        }
        known |= {"cycle_id": admin.start_cycle(project).id, "name": site.user().me().name}
        schema, failures, statuses = schemathesis.openapi.from_dict(site.app.openapi()), {}, set()
        for operation in (each.ok() for each in schema.get_all_operations()):
            modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

            @settings(max_examples=EXAMPLES, phases=[Phase.generate])
            @given(strategies.one_of(modes), strategies.integers(0, 4))
            def send(case, chance):
                if chance < 4:  # or nearly every request would stop at a 404
                    case.path_parameters = {
                        name: known.get(name, value) for name, value in case.path_parameters.items()
                    }
                reply = case.call(base_url=site.url, headers={"Authorization": f"Bearer {site.token}"})
                statuses.add(reply.status_code)
                if reply.status_code == 500:
                    failures[case.operation.label] = case.as_curl_command()

            send()
        assert failures == {}
        assert {200, 201, 204, 404, 422} <= statuses and admin.me()

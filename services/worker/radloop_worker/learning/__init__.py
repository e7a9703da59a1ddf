"""Arrays in, arrays out. Nothing here knows the database, HTTP or Celery."""

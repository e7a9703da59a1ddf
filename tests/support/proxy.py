"""nginx in front of a site, as a hospital would put it."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import free_port, need, running, wait_for_http

_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
  server {{
    listen 127.0.0.1:{port};
    location / {{
      if (-f {folder}/404) {{ return 404; }}
      if (-f {folder}/502) {{ return 502; }}
      if (-f {folder}/200) {{ return 200 "Back soon"; }}
      proxy_pass {upstream};
    }}
  }}
}}
"""


class Proxy:
    def __init__(self, stack, upstream):
        self._folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        self.url = f"http://127.0.0.1:{port}"
        (self._folder / "nginx.conf").write_text(
            _CONFIG.format(port=port, folder=self._folder, upstream=upstream)
        )
        stack.enter_context(running([need("nginx"), "-p", self._folder, "-c", "nginx.conf", "-e", "stderr"]))
        wait_for_http(f"{self.url}/health")

    @contextmanager
    def answering(self, status):
        """By itself, as while the server is being replaced."""
        (switch := self._folder / str(status)).touch()
        try:
            yield
        finally:
            switch.unlink()

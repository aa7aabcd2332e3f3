import tempfile
from pathlib import Path

from .processes import Process, free_port
from .servers import Site

FORWARDING = {
    "appending": "proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;",
    "real-ip": "proxy_set_header X-Real-IP $remote_addr;",
}
FORWARDING["both"] = " ".join(FORWARDING.values())
"""The usual ways to set nginx up. It passes on whichever header it does not set."""

CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  set_real_ip_from 127.0.0.1; real_ip_header X-Source;
  server {{
    listen 127.0.0.1:{port};
    location / {{ proxy_pass http://127.0.0.1:{upstream}; proxy_set_header X-Source ""; {forwarding} }}
  }}
}}
"""


class Nginx(Site):
    """A proxy before `site`. It takes X-Source for the address that a client connects from, which may be public."""

    def __init__(self, site, forwarding):
        self.port = free_port()
        self._folder = tempfile.TemporaryDirectory()
        config = CONFIG.format(port=self.port, upstream=site.port, forwarding=FORWARDING[forwarding])
        Path(self._folder.name, "nginx.conf").write_text(config)
        self.process = Process(["nginx", "-e", "stderr", "-p", self._folder.name, "-c", "nginx.conf"])
        self.process.await_port(self.port)

    def kill(self):
        self.process.kill()
        self._folder.cleanup()

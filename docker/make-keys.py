"""python make-keys.py FOLDER: a key and certificate for one Dask cluster, unless the folder has them."""

import sys
from pathlib import Path

from distributed import Security

folder, keys = Path(sys.argv[1]), Security.temporary()
if not (folder / "cert.pem").exists():
    (folder / "key.pem").touch(0o600)
    (folder / "key.pem").write_text(keys.tls_client_key)
    (folder / "cert.pem").write_text(keys.tls_client_cert)

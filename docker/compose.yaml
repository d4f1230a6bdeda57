# A Dask cluster on one host, behind TLS. Only the dashboard is published, and only on loopback.
#   DATA=/srv/data docker compose up --detach
#   DATA=/srv/data docker compose run --rm bigtsne run atlas.zarr --out runs/atlas --scheduler tls://scheduler:8786
# The containers run as user 1000, who must be able to write in DATA.
x-bigtsne: &bigtsne
  image: bigtsne:0.1.0
  init: true
  volumes:
    - ${DATA:?set DATA to the folder that holds the input and the runs}:/data
    - keys:/keys
  environment:
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
    DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /keys/cert.pem
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /keys/cert.pem
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /keys/key.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /keys/cert.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /keys/key.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /keys/cert.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /keys/key.pem

services:
  keys:
    <<: *bigtsne
    build: { context: .., dockerfile: docker/Dockerfile }
    entrypoint: [python, /opt/bigtsne/bin/make-keys.py, /keys]

  scheduler:
    <<: *bigtsne
    entrypoint: [dask, scheduler, --protocol, tls, --port, "8786"]
    ports: ["127.0.0.1:8787:8787"]
    depends_on: { keys: { condition: service_completed_successfully } }

  worker:
    <<: *bigtsne
    # EDIT: their number and size; see `bigtsne plan`.
    entrypoint: [dask, worker, "tls://scheduler:8786", --no-dashboard, --nthreads, "2", --memory-limit, 2GiB]
    deploy: { replicas: 2 }
    depends_on: [scheduler]

  optimizer:
    <<: *bigtsne
    # EDIT: the large worker's size.
    entrypoint:
      [dask, worker, "tls://scheduler:8786", --no-dashboard, --nthreads, "8", --memory-limit, 12GiB, --resources, optimizer=1]
    depends_on: [scheduler]

  bigtsne:
    <<: *bigtsne
    profiles: [command]
    depends_on: [worker, optimizer]

volumes:
  keys:

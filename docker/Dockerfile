# From the repository's root: docker build -f docker/Dockerfile -t bigtsne:0.1.0 .
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/bigtsne UV_PYTHON_DOWNLOADS=never UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY pipeline pipeline
RUN /opt/uv/bin/uv sync --locked --no-dev --no-editable --extra all

FROM ${BASE}
COPY --from=build /opt/bigtsne /opt/bigtsne
COPY workflows/nightly.sh docker/make-keys.py /opt/bigtsne/bin/
RUN useradd --create-home --uid 1000 bigtsne && install -d -o bigtsne /data /keys
ENV PATH=/opt/bigtsne/bin:/usr/local/bin:/usr/bin:/bin
USER 1000
# This leaves the compiled kernels in the user's cache. Another type of processor compiles its own, once a container.
WORKDIR /home/bigtsne
RUN bigtsne demo --rows 100000 --iterations 4 --out warm/large --quiet \
    && bigtsne demo --rows 6000 --dims 3 --iterations 4 --out warm/3d --quiet \
    && bigtsne demo --out warm/small --quiet \
    && python -c "import bigtsne; bigtsne.open('warm/small').project([[1.0] * 64])" \
    && rm -r warm
WORKDIR /data
ENTRYPOINT ["bigtsne"]
CMD ["--help"]

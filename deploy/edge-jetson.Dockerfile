# On the Jetson, from the project's root, with JetPack's onnxruntime-gpu wheel in deploy/:
#   docker build -f deploy/edge-jetson.Dockerfile --build-arg BASE=<your JetPack 6 image> -t vendsight-edge .
# Run with --runtime nvidia and the cameras' --device.
ARG BASE
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv && rm -r /var/lib/apt/lists
COPY . /source
RUN python3 -m venv --system-site-packages /opt/vendsight \
    && /opt/vendsight/bin/pip install --no-cache-dir /source 'numpy<2' /source/deploy/onnxruntime_gpu-*.whl \
    && rm -r /source && useradd --uid 1001 --groups video vendsight && install -d -o vendsight /data
USER vendsight
ENV PATH=/opt/vendsight/bin:$PATH VENDSIGHT_EDGE_HOME=/data XDG_CACHE_HOME=/data/cache VENDSIGHT_LOG_JSON=1
VOLUME /data
ENTRYPOINT ["vendsight"]
CMD ["edge", "run"]

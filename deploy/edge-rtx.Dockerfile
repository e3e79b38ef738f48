# From the project's root: docker build -f deploy/edge-rtx.Dockerfile -t vendsight-edge .
# Run with --gpus all and the cameras' --device. This image runs on CUDA; for TensorRT, build on a base that has the
# TensorRT release which your onnxruntime-gpu was built against.
ARG BASE=python:3.14-slim
FROM ${BASE}
COPY . /source
RUN pip install --no-cache-dir '/source[edge-gpu]' 'onnxruntime-gpu[cuda,cudnn]' && rm -r /source \
    && useradd --uid 1001 --groups video vendsight && install -d -o vendsight /data
USER vendsight
ENV VENDSIGHT_EDGE_HOME=/data XDG_CACHE_HOME=/data/cache VENDSIGHT_LOG_JSON=1
VOLUME /data
ENTRYPOINT ["vendsight"]
CMD ["edge", "run"]

# From the project's root: docker build -f deploy/trainer.Dockerfile -t vendsight-trainer .
# torch's wheels bring CUDA with them; run with --gpus all. Put trainer.json in /data.
FROM python:3.14-slim
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[trainer]' && rm -r /source \
    && useradd --uid 1000 vendsight && install -d -o vendsight /data
USER vendsight
ENV VENDSIGHT_HOME=/data XDG_CACHE_HOME=/data/cache VENDSIGHT_LOG_JSON=1
VOLUME /data
ENTRYPOINT ["vendsight"]
CMD ["trainer"]

# An addition to compose.yaml. It gives each worker the host's GPUs, and the cache of pretrained models.
services:
  worker:
    devices: ["nvidia.com/gpu=${GPUS:-all}"]
    user: ${OWNER:?Set OWNER to your own UID:GID, so that the workers can write to the model cache}
    environment:
      HF_HUB_CACHE: /models
    volumes:
      - ${MODELS:?Set MODELS to the absolute path of an existing directory, such as ~/.cache/huggingface/hub}:/models

# An MLflow server, a Ray head and workers. docs/cluster-and-containers.md has the commands.
# Only MLflow is published, on loopback. Workers see none of the host's files.
name: tissuebench

x-node: &node
  image: ${IMAGE:-tissuebench}
  init: true
  shm_size: ${SHM_SIZE:-11gb}  # under 10 GB, Ray moves a large machine's object store to disk
  pids_limit: -1
  environment: &environment
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set RAY_AUTH_TOKEN to a secret of your own}

services:
  mlflow:
    image: ${IMAGE:-tissuebench}
    init: true
    entrypoint: [mlflow, server]
    command:
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --backend-store-uri=sqlite:////work/mlflow.db
      - --artifacts-destination=/work/artifacts
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
    environment:
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:${PORT:-5000}:5000"]
    volumes: ["mlflow:/work"]

  # It runs no trials, so that it stays free for the driver.
  head:
    <<: *node
    command: [node, --host=head, --cpus=0]
    user: ${OWNER:?Set OWNER to your own UID:GID, so that the results are yours}
    environment:
      <<: *environment
      MLFLOW_TRACKING_URI: http://mlflow:5000
    volumes:
      - ${DATA:?Set DATA to the absolute path of the directory with your data}:/data:ro
      - ${RESULTS:?Set RESULTS to the absolute path of an existing directory}:/work/results

  worker:
    <<: *node
    command: [node, "--join=head:6379", "--cpus=${WORKER_CPUS:-2}", "--memory=${WORKER_GB:-8}"]
    depends_on: [head]
    restart: on-failure

volumes:
  mlflow:

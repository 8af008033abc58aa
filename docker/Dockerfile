# One image for CPU and CUDA: torch's wheels bring their own CUDA libraries, and the host brings only its driver.
# Any Debian or Ubuntu base whose python3 is 3.14, with venv and its C headers, will do.
ARG BASE_IMAGE=python:3.14-slim-trixie

# Splits the requirements, so that each layer below is rebuilt only when its own requirements change.
FROM ${BASE_IMAGE} AS requirements
WORKDIR /requirements
COPY pyproject.toml constraints.txt ./
RUN grep -E '^(torch|torchvision|triton|nvidia-.*|cuda-.*|numpy|pillow)==' constraints.txt > torch.txt \
    && grep '^annoy==' constraints.txt > compiled.txt \
    && python3 -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
print(*project["dependencies"], *project["optional-dependencies"]["scanorama"], sep="\n")' > all.txt

# Scanorama's annoy has no wheel. By default it would be compiled for the building machine's processor alone.
FROM ${BASE_IMAGE} AS compiler
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && python3 -m venv /opt/venv
COPY --from=requirements /requirements/compiled.txt /
RUN ANNOY_COMPILER_ARGS=-O3,-std=c++14,-DANNOYLIB_MULTITHREADED_BUILD \
    /opt/venv/bin/pip wheel --use-pep517 --requirement /compiled.txt --wheel-dir /wheels

FROM ${BASE_IMAGE}
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# The address of PyTorch's index of CPU builds, or of those for another CUDA. The CPU build is several GB smaller.
ARG TORCH_INDEX=
COPY --from=requirements /requirements/torch.txt /requirements/
RUN python3 -m venv /opt/venv \
    && pip install ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} --constraint /requirements/torch.txt torch torchvision

COPY --from=compiler /wheels /wheels
COPY --from=requirements /requirements/all.txt /requirements/constraints.txt /requirements/
RUN pip install --find-links /wheels --constraint /requirements/constraints.txt --requirement /requirements/all.txt

COPY . /source
# Anyone may write to the home directory, which holds the feature cache: the container runs as the user who calls it.
RUN pip install --no-deps /source && rm -r /source \
    && useradd --uid 1000 --create-home bench && install -d -m 1777 /home/bench /work
ENV HOME=/home/bench USER=bench MLFLOW_DISABLE_TELEMETRY=true RAY_USAGE_STATS_ENABLED=0
USER 1000
WORKDIR /work
ENTRYPOINT ["tissuebench"]
CMD ["--help"]

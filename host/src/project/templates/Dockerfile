# The image for `farfit fit --build-driver`. It holds dependencies only: each job brings its own code.
# --image, and --build-driver local-gpu, choose another base.
ARG BASE_IMAGE=docker.io/library/python:3.12-slim
FROM ${BASE_IMAGE}

# farfit adds the installer to the build context. That is mounted, not copied, since an index URL may hold a token.
# The key changes with the dependencies, and tells a job that it has nothing left to install.
ARG FARFIT_ENV_KEY
RUN --mount=type=bind,target=/tmp/context bash /tmp/context/.farfit/install.sh
ENV FARFIT_IMAGE_ENV_KEY=${FARFIT_ENV_KEY}

# Where a GPU machine mounts its driver.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility PATH=${PATH}:/usr/local/nvidia/bin
ENV LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+${LD_LIBRARY_PATH}:}/usr/local/nvidia/lib64

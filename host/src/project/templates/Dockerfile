# The image for `farfit fit --build-driver`. It holds dependencies only: each job brings its own code.
ARG BASE_IMAGE=docker.io/library/python:3.12-slim
FROM ${BASE_IMAGE}

# farfit puts the project's requirements into the build context. They are mounted, not copied, since an index URL may
# hold a token. The key changes when they do, and tells a job that it has nothing left to install.
ARG FARFIT_ENV_KEY
RUN --mount=type=bind,source=.farfit,target=/tmp/farfit bash /tmp/farfit/install.sh
ENV FARFIT_IMAGE_ENV_KEY=${FARFIT_ENV_KEY} PATH=/opt/farfit/bin:${PATH}

FROM python:3.12-slim

COPY . /src
RUN pip install --no-cache-dir /src && rm -r /src \
 && useradd --uid 10001 --create-home radloop \
 && install -d -o radloop /home/radloop/.cache

USER 10001
WORKDIR /home/radloop
ENV PYTHONUNBUFFERED=1
CMD ["python", "-m", "radloop_api"]

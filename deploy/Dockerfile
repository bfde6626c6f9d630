# From the root of the repository:
#   docker build -f deploy/Dockerfile --build-arg VERSION=v1.2.3 -t millrace .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY third_party third_party
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETOS TARGETARCH VERSION
# The image has no time zone files, so the binary carries them.
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -tags timetzdata \
        -ldflags "-s -w -X millrace/internal/lib/version.version=$VERSION" -o /image/usr/local/bin/millrace ./cmd/millrace \
    && install -d -m 1777 /image/tmp \
    && install -d -m 0700 -o 65532 -g 65532 /image/var/lib/millrace \
    && install -D -m 0644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /image /
USER 65532:65532
VOLUME /var/lib/millrace
EXPOSE 7420
# It refuses to listen off loopback unless MILLRACE_TOKEN is set.
ENTRYPOINT ["/usr/local/bin/millrace"]
CMD ["serve", "--listen", "0.0.0.0:7420", "--state", "/var/lib/millrace"]

// Package maxcompute writes to Alibaba Cloud's MaxCompute. On the batch tunnel a staged part is an upload session, whose
// rows are invisible until it is committed, and which can be committed only once. The streaming tunnel has no commit, so
// rows are repeated after a crash. A Delta table's part is a session of the upsert tunnel, which is committed like an upload.
package maxcompute

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"strings"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/aliyun"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/connector/maxcompute/client"
	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
)

const (
	firstPause = 100 * time.Millisecond
	urlForm    = "maxcompute://ID:SECRET@service.REGION.maxcompute.aliyun.com/api/PROJECT"
)

var (
	variables = []aliyun.Variables{
		{ID: "ODPS_STS_ACCESS_KEY_ID", Secret: "ODPS_STS_ACCESS_KEY_SECRET", Token: "ODPS_STS_TOKEN"},
		{ID: "ODPS_ACCESS_ID", Secret: "ODPS_ACCESS_KEY", Token: "ODPS_STS_TOKEN"},
	}
	compressions = map[string]client.Compression{"deflate": client.Deflate, "zstd": client.Zstd, "none": client.Uncompressed}
	isWord       = regexp.MustCompile(`^[\w-]*$`).MatchString
)

// Open connects to the project of a maxcompute:// URL.
func Open(ctx context.Context, config connector.SinkConfig) (connector.Sink, error) {
	way, err := parseURL(config)
	if err != nil {
		return connector.Sink{}, err
	}
	t, err := connect(ctx, config, way)
	if err != nil {
		return connector.Sink{}, err
	}
	store, err := config.OpenStore(ctx, "maxcompute://"+path.Join(way.Access.Host, way.Project, way.Schema))
	if err != nil {
		t.Close()
		return connector.Sink{}, err
	}
	removals := &journal{ClosableStore: store, client: t.client}
	t.client.Journal = removals.record
	return warehousesink.New(config, way.Where, t, removals)
}

func parseURL(config connector.SinkConfig) (client.Config, error) {
	url, err := endpoint.Parse(config.URL)
	if err != nil {
		return client.Config{}, err
	}
	where := "sink " + strings.TrimSuffix(url.Address(""), ":")
	access, err := aliyun.Parse(where, url, config.Getenv, variables, "region", "schema", "quota", "tunnel-endpoint", "compression")
	if err != nil {
		return client.Config{}, err
	}
	option := url.Query.Get
	compression, known := compressions[cmp.Or(option("compression"), "deflate")]
	way := client.Config{
		Where: where, Access: access, Project: strings.Trim(url.Path, "/"), Schema: option("schema"),
		Region: option("region"), Quota: option("quota"), Tunnel: option("tunnel-endpoint"), Compression: compression,
		Limits: client.ServiceLimits, Pause: firstPause, Silence: aliyun.Silence, Log: config.Log,
	}
	if project, prefixed := strings.CutPrefix(way.Project+"/", "api/"); prefixed {
		way.Prefix, way.Project = "/api", strings.TrimSuffix(project, "/")
	}
	switch {
	case way.Project == "" || !isWord(way.Project) || len(url.Others) > 0:
		return way, fault.New(where, "the URL does not name one endpoint and one project").WithFix("write it as %s", urlForm)
	case !isWord(way.Schema) || !isWord(way.Region):
		return way, fault.New(where, "the URL's schema or region is not a name").WithFix("use only letters, digits, _ and -")
	case way.Tunnel != "" && !client.IsHost(way.Tunnel):
		return way, fault.New(where, "the URL's tunnel-endpoint is not a host").WithFix("write it as HOST or HOST:PORT, with no scheme")
	case !known:
		return way, fault.New(where, "the URL names an unknown compression").WithFix("choose deflate, zstd or none")
	}
	return way, nil
}

package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"millrace/internal/lib/version"
	"millrace/internal/server/api"
	"millrace/internal/server/console"
	"millrace/internal/server/prometheus"
	"millrace/internal/task/control"
	"millrace/internal/task/statedir"
)

// listenFlags say where and how the console, the API and the metrics are served.
type listenFlags struct {
	address, advertised, cert, key string
	token                          tokenFlags
	hosts                          []string
	pprof                          bool
}

func (l *listenFlags) add(command *cobra.Command, usualAddress string) {
	flags := command.Flags()
	flags.StringVar(&l.address, "listen", usualAddress, "serve the console, the API and /metrics at `ADDR`; off loopback it needs a token")
	l.token.add(command)
	flags.StringVar(&l.cert, "tls-cert", "", "serve HTTPS with the certificate in `FILE`")
	flags.StringVar(&l.key, "tls-key", "", "the `FILE` with its key")
	flags.StringSliceVar(&l.hosts, "allow-host", nil, "a further `NAME` under which the server is reached; may be repeated")
	flags.BoolVar(&l.pprof, "pprof", false, "serve Go's profiles under /debug/pprof/")
}

// listen binds the address, so that a bad address is reported before any task starts.
func (a *app) listen(flags *listenFlags, info api.Info, log *slog.Logger) (*api.Server, error) {
	token, err := flags.token.read()
	if err != nil {
		return nil, err
	}
	info.Version = version.Current().Version
	info.Sources, info.Sinks = a.connectors.Drivers.Sources().Names(), a.connectors.Drivers.Sinks().Names()
	info.Drivers = api.Describe(a.connectors.Drivers)
	server, err := api.Listen(api.Options{
		Address: flags.address, Advertised: flags.advertised, Token: token, CertFile: flags.cert, KeyFile: flags.key, Hosts: flags.hosts, Pprof: flags.pprof,
		Info: info, Console: console.Handler(), Log: log,
	})
	if err != nil {
		return nil, err
	}
	log.Info("listening", "console", server.URL())
	if a.listening != nil {
		a.listening(server.URL())
	}
	return server, nil
}

// hostedTasks are tasks whose folders are on this machine.
type hostedTasks interface {
	control.Tasks
	Folders() []*statedir.Folder
}

func serveTasks(server *api.Server, factory *control.TaskFactory, tasks hostedTasks) {
	server.Start(tasks, prometheus.Handler(version.Current().Version, tasks.Folders, factory.Connectors.DeadLetterStore))
}

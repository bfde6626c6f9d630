package cli

import (
	"context"
	"log/slog"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"millrace/internal/fault"
	"millrace/internal/server/api"
	"millrace/internal/server/supervisor"
	"millrace/internal/settings"
	"millrace/internal/task/taskfile"
)

type serveFlags struct {
	listen  listenFlags
	limits  taskfile.Limits
	memory  string
	cluster clusterFlags
}

func (a *app) serveCommand() *cobra.Command {
	var flags serveFlags
	command := &cobra.Command{
		Use:     "serve",
		Short:   "Run many tasks, with the console and the HTTP API",
		Example: "  millrace serve --state /var/lib/millrace --allow-env 'SHOP_*'",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.serve(command.Context(), &flags) },
	}
	command.Flags().SortFlags = false
	flags.listen.add(command, api.DefaultAddress)
	command.Flags().StringSliceVar(&flags.limits.Env, "allow-env", nil, "let tasks read the environment variables that match `GLOB`; may be repeated")
	command.Flags().StringArrayVar(&flags.limits.Folders, "allow-dir", nil, "let tasks use the files under `DIR`; may be repeated (default STATE/.files)")
	command.Flags().StringSliceVar(&flags.limits.IAMHosts, "allow-iam", nil, "let tasks use this server's cloud identity at the hosts or buckets that match `GLOB`; may be repeated")
	command.Flags().StringVar(&flags.memory, "memory-limit", "", "the `SIZE` of memory that all tasks share (default that of coordinator.memoryLimit)")
	flags.cluster.add(command)
	command.Flags().StringVar(&flags.listen.advertised, "advertise", "", "the `ADDR` at which other nodes reach this one (default that of --listen)")
	return command
}

func (f *serveFlags) config() (config supervisor.Config, err error) {
	config.Limits = f.limits
	for _, pattern := range f.limits.Env {
		if _, err := path.Match(pattern, ""); err != nil {
			return config, fault.New("--allow-env", "the pattern is malformed").WithFix("write a name, or a pattern such as 'SHOP_*'")
		}
	}
	for i, pattern := range f.limits.IAMHosts {
		if _, err := path.Match(pattern, ""); err != nil || strings.ContainsAny(pattern, "/@") {
			return config, fault.New("--allow-iam", "the pattern is malformed").WithFix("write a host name, or a pattern such as '*.abc123.eu-west-1.rds.amazonaws.com'")
		}
		config.Limits.IAMHosts[i] = strings.ToLower(pattern)
	}
	for i, folder := range f.limits.Folders {
		config.Limits.Folders[i], err = filepath.Abs(folder)
		if err != nil {
			return config, err
		}
	}
	if f.memory != "" {
		setting, _ := settings.Lookup("coordinator.memoryLimit")
		config.MemoryLimit, err = setting.Parse(f.memory)
		if err != nil {
			return config, fault.New("--memory-limit", "%v", err)
		}
	}
	return config, nil
}

func (a *app) serve(ctx context.Context, flags *serveFlags) error {
	config, err := flags.config()
	if err == nil {
		a.stateDir, err = filepath.Abs(a.stateDir)
	}
	if err != nil {
		return wrongCall(err)
	}
	log := slog.New(newScreen(a.stderr).logHandler(slog.LevelInfo))
	server, err := a.listen(&flags.listen, api.Info{Cluster: len(flags.cluster.etcd.URLs) > 0}, log)
	if err != nil {
		return err
	}
	defer server.Close()
	a.remote.url = server.URL() // for the commands that replies suggest
	config.TaskFactory, config.Address, config.Log = a.factory(), server.Address(), log
	if len(flags.cluster.etcd.URLs) > 0 {
		return serveNode(ctx, flags, server, config)
	}
	tasks, err := supervisor.Open(ctx, config)
	if err != nil {
		return err
	}
	defer tasks.Close()
	serveUntilStopped(ctx, server, tasks, config)
	return nil
}

func serveUntilStopped(ctx context.Context, server *api.Server, tasks hostedTasks, config supervisor.Config) {
	serveTasks(server, config.TaskFactory, tasks)
	<-ctx.Done()
	config.Log.Info("draining; a second signal exits at once")
}

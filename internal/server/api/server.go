// Package api is the HTTP API: a server that exposes a control.Tasks, and a client that implements control.Tasks by
// calling such a server.
package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"millrace/internal/fault"
	"millrace/internal/task/control"
)

const (
	// DefaultAddress is where a server listens unless it is told otherwise.
	DefaultAddress = "127.0.0.1:7420"
	prefix         = "/api/v1"

	readPatience = 30 * time.Second
	idlePatience = 2 * time.Minute
	// closePatience is how long Close waits for requests in progress.
	closePatience = 2 * time.Second
)

// Info describes a server to its clients.
type Info struct {
	Version string `json:"version"`
	Address string `json:"address"`
	// Single is set if the server was started for one task. Cluster is set if it is a node of a cluster.
	Single  bool `json:"single"`
	Cluster bool `json:"cluster"`
	// Sources and Sinks list the URL schemes that a task may use.
	Sources []string `json:"sources"`
	Sinks   []string `json:"sinks"`
	Drivers []Driver `json:"drivers"`
}

// Options describe a server.
type Options struct {
	Address string
	// Advertised, if set, is the address at which other nodes reach the server.
	Advertised        string
	Token             string
	CertFile, KeyFile string
	// Hosts are further names that the server accepts in the Host header.
	Hosts   []string
	Pprof   bool
	Info    Info
	Console http.Handler
	Log     *slog.Logger
}

// Server listens on an address, and serves requests from Start until Close.
type Server struct {
	options  Options
	listener net.Listener
	guard    *guard
	http     *http.Server
	serving  sync.WaitGroup
}

// Listen binds the server's address. It refuses a non-loopback address unless a token is set.
func Listen(options Options) (*Server, error) {
	host, _, err := net.SplitHostPort(options.Address)
	var address *net.TCPAddr
	if err == nil {
		address, err = net.ResolveTCPAddr("tcp", options.Address)
	}
	if err != nil {
		return nil, control.UsageError{Err: fault.New("--listen", "is not an address of this machine").WithFix("write HOST:PORT, as in %s", DefaultAddress)}
	}
	if !address.IP.IsLoopback() && options.Token == "" {
		return nil, control.UsageError{Err: fault.New("--listen", "other machines could reach %s, and there is no token", options.Address).
			WithFix("listen on 127.0.0.1, or set MILLRACE_TOKEN or --token-file")}
	}
	if name, port, err := net.SplitHostPort(options.Advertised); options.Advertised != "" && (err != nil || name == "" || port == "" || strings.Contains(options.Advertised, "/")) {
		return nil, control.UsageError{Err: fault.New("--advertise", "is not an address").WithFix("write HOST:PORT, as other nodes reach this one")}
	}
	config, err := serverTLS(options)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address.String())
	if err != nil {
		return nil, fault.New("--listen", "%v", err).WithFix("choose another address, or end the process that has this one")
	}
	if host == "" || address.IP.IsUnspecified() {
		name, _ := os.Hostname()
		host = cmp.Or(name, "localhost")
	}
	options.Info.Address = net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	if options.Advertised != "" {
		options.Info.Address, options.Hosts = options.Advertised, append(options.Hosts, options.Advertised)
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	s := &Server{options: options, listener: listener}
	s.guard = newGuard(options.Token, address.IP.IsLoopback(), append([]string{host}, options.Hosts...))
	s.http = &http.Server{
		ReadHeaderTimeout: readPatience, IdleTimeout: idlePatience, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(options.Log.Handler(), slog.LevelWarn),
	}
	return s, nil
}

func serverTLS(options Options) (*tls.Config, error) {
	if options.CertFile == "" && options.KeyFile == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(options.CertFile, options.KeyFile)
	if err != nil {
		return nil, control.UsageError{Err: fault.New("--tls-cert and --tls-key", "%v", err).WithFix("give both, as PEM files")}
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// Address returns the host and the port.
func (s *Server) Address() string { return s.options.Info.Address }

// URL returns the URL of the console.
func (s *Server) URL() string {
	if s.options.CertFile != "" {
		return "https://" + s.Address()
	}
	return "http://" + s.Address()
}

// Start begins to serve requests in the background.
func (s *Server) Start(tasks control.Tasks, metrics http.Handler) {
	private := http.NewServeMux()
	for _, r := range routes {
		private.Handle(r.method+" "+prefix+r.path, r.handler(s.options.Info, tasks))
	}
	mux := http.NewServeMux()
	mux.Handle("/api/", s.guard.private(withJSONErrors(private)))
	mux.Handle("/metrics", s.guard.private(metrics))
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.Handle("/debug/", http.NotFoundHandler())
	mux.Handle("/", s.options.Console)
	if s.options.Pprof {
		for name, handler := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace, "symbol": pprof.Symbol} {
			mux.Handle("/debug/pprof/"+name, s.guard.private(handler)) // not cmdline, which may hold passwords
		}
	}
	s.http.Handler = s.guard.public(mux)
	s.serving.Go(func() {
		if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.options.Log.Error("the HTTP server has stopped; the tasks keep running", "error", err)
		}
	})
}

// Close stops the server and releases its address.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.listener.Close()
	s.serving.Wait()
}

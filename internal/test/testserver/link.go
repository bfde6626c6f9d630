package testserver

import (
	"bytes"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Link is a network between a client and a server on loopback, which can be long, narrow, silent or broken.
type Link struct {
	// Address is what the client dials.
	Address        string
	listener       net.Listener
	server         string
	delay          time.Duration
	bytesPerSecond atomic.Int64
	trap           atomic.Pointer[trap]

	mu     sync.Mutex
	silent bool
	paths  map[*path]bool
}

// path is one connection through a Link.
type path struct {
	client, server net.Conn
	// lost is set once it has gone silent for good.
	lost atomic.Bool
	// caught holds a trap that waits for the server's reply.
	caught atomic.Pointer[trap]
	// primed is the last trap whose earlier text the client has sent.
	primed *trap
}

// Mishap is what a trap does to one connection.
type Mishap int

// The mishaps.
const (
	// SilenceAtRequest loses the request and all that follows.
	SilenceAtRequest Mishap = iota
	// SilenceAfterRequest delivers the request, and loses all that follows. It springs while the server is at work.
	SilenceAfterRequest
	// SilenceAtReply delivers the request, and loses the reply and all that follows.
	SilenceAtReply
	// BreakAtReply delivers the request, and closes the connection in place of the reply.
	BreakAtReply
)

type trap struct {
	earlier, text []byte
	mishap        Mishap
	sprung        chan struct{}
}

// NewLink adds the delay to each round trip.
func NewLink(t testing.TB, server string, delay time.Duration) *Link {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Address: listener.Addr().String(), listener: listener, server: server, delay: delay, paths: map[*path]bool{}}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.carry(client)
		}
	}()
	t.Cleanup(l.Close)
	return l
}

// Close closes every connection, and refuses new ones, as a server that is down does.
func (l *Link) Close() {
	l.listener.Close()
	l.Break()
}

// Narrow sets the bandwidth of each connection; 0 lifts the limit.
func (l *Link) Narrow(bytesPerSecond int64) { l.bytesPerSecond.Store(bytesPerSecond) }

// Cut makes every connection lose all that is sent, and stay open. Those that are made after Mend work.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silent = true
	for p := range l.paths {
		p.lost.Store(true)
	}
}

// Mend undoes Cut for new connections.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silent = false
}

// Break closes every connection.
func (l *Link) Break() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for p := range l.paths {
		p.close()
	}
	clear(l.paths)
}

// Trap lets a mishap befall the next connection on which the client sends the text, unencrypted.
// The channel closes when it has. A new trap takes the place of one that has caught nothing.
func (l *Link) Trap(text string, mishap Mishap) <-chan struct{} {
	return l.TrapAfter("", text, mishap)
}

// TrapAfter is Trap for a connection that has first sent another text.
func (l *Link) TrapAfter(earlier, text string, mishap Mishap) <-chan struct{} {
	t := &trap{[]byte(earlier), []byte(text), mishap, make(chan struct{})}
	l.trap.Store(t)
	return t.sprung
}

// Disarm removes a trap that has caught nothing.
func (l *Link) Disarm() { l.trap.Store(nil) }

func (p *path) close() {
	p.client.Close()
	p.server.Close()
}

func (l *Link) carry(client net.Conn) {
	server, err := net.Dial("tcp", l.server) //nolint:noctx // loopback answers at once
	if err != nil {
		client.Close()
		return
	}
	p := &path{client: client, server: server}
	l.mu.Lock()
	p.lost.Store(l.silent)
	l.paths[p] = true
	l.mu.Unlock()
	var directions sync.WaitGroup
	directions.Go(func() { l.pour(p, server, client, 0, func(data []byte) { l.seeRequest(p, data) }) })
	l.pour(p, client, server, l.delay, func([]byte) { p.seeReply() })
	directions.Wait()
	p.close()
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.paths, p)
}

func (l *Link) seeRequest(p *path, data []byte) {
	t := l.trap.Load()
	if t == nil || p.lost.Load() {
		return
	}
	primed := p.primed == t || len(t.earlier) == 0
	if bytes.Contains(data, t.earlier) {
		p.primed = t
	}
	switch {
	case !primed || !bytes.Contains(data, t.text) || !l.trap.CompareAndSwap(t, nil):
	case t.mishap == SilenceAtRequest || t.mishap == SilenceAfterRequest:
		if p.lost.Store(true); t.mishap == SilenceAfterRequest {
			_, _ = p.server.Write(data) // a server that has hung up hears nothing
		}
		close(t.sprung)
	default:
		p.caught.Store(t)
	}
}

func (p *path) seeReply() {
	if t := p.caught.Swap(nil); t != nil {
		if p.lost.Store(true); t.mishap == BreakAtReply {
			p.close()
		}
		close(t.sprung)
	}
}

// pour keeps many packets on their way at once, so that a delay does not also limit the bandwidth.
func (l *Link) pour(p *path, to, from net.Conn, delay time.Duration, see func([]byte)) {
	type packet struct {
		data []byte
		due  time.Time
	}
	underway := make(chan packet, 1024)
	go func() {
		defer close(underway)
		for buffer := make([]byte, 256<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			underway <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for next := range underway {
		time.Sleep(time.Until(next.due))
		if see(next.data); !p.lost.Load() && l.deliver(to, next.data) != nil {
			from.Close()
		}
	}
	if !p.lost.Load() {
		to.Close()
	}
}

func (l *Link) deliver(to net.Conn, data []byte) error {
	rate := l.bytesPerSecond.Load()
	if rate == 0 {
		_, err := to.Write(data)
		return err
	}
	for piece := range slices.Chunk(data, 32<<10) {
		if _, err := to.Write(piece); err != nil {
			return err
		}
		time.Sleep(time.Duration(len(piece)) * time.Second / time.Duration(rate))
	}
	return nil
}

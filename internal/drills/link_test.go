//go:build drills

package drills

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"millrace/internal/testserver"
)

// link is a loopback proxy that stands for the network to one server. It starts fast, and changes live.
type link struct {
	address        string
	roundTrip      atomic.Int64
	bytesPerSecond atomic.Int64

	mu    sync.Mutex
	conns []net.Conn
}

func newLink(t *testing.T, server *testserver.Server) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l := &link{address: listener.Addr().String()}
	var accepting, carrying sync.WaitGroup
	accepting.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server.Addr())
			if err != nil {
				near.Close()
				continue
			}
			l.mu.Lock()
			l.conns = append(l.conns, near, far)
			l.mu.Unlock()
			carrying.Go(func() { l.carry(near, far) })
			carrying.Go(func() { l.carry(far, near) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		l.cut()
		carrying.Wait()
	})
	return l
}

// delay sets the round trip.
func (l *link) delay(roundTrip time.Duration) { l.roundTrip.Store(int64(roundTrip)) }

// narrow sets the bandwidth of each connection; 0 lifts the limit.
func (l *link) narrow(bytesPerSecond int64) { l.bytesPerSecond.Store(bytesPerSecond) }

// cut breaks every open connection.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		conn.Close()
	}
	l.conns = nil
}

// carry keeps many packets on their way at once, so that a delay does not also limit the bandwidth.
func (l *link) carry(from, to net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 64)
	go func() {
		defer close(packets)
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(l.roundTrip.Load() / 2))}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			from.Close()
		} else if rate := l.bytesPerSecond.Load(); rate > 0 {
			time.Sleep(time.Duration(len(p.data)) * time.Second / time.Duration(rate))
		}
	}
	to.Close()
}

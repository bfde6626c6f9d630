package task

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"millrace/internal/connector"
)

// owner identifies the task by the address of its sink, without credentials and connection options.
func (t *Task) owner() connector.Owner {
	url, _ := t.Connectors.Drivers.Parse(t.Spec.Sink.URL) // opening the sink reports a malformed one
	path := url.Path
	if absolute, err := filepath.Abs(path); url.IsFile() && err == nil {
		path = absolute
	}
	owner := connector.Owner{Sink: digest(url.Addresses(""), path+url.Service(), url.Query.Get("schema"), t.Spec.Sink.Bookkeeping)}
	if address, _ := netip.ParseAddr(url.Host); url.IsFile() || url.Host == "localhost" || address.IsLoopback() {
		machine, _ := os.Hostname() // without a host name, the address alone identifies the sink
		owner.Machine = digest(machine)
	}
	return owner
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
}

// claimSource records that the task with this checkpoint owns the replication slot, if the source has one.
func (o *openTask) claimSource(ctx context.Context, checkpoint *connector.Checkpoint) error {
	if slotOwner := o.source.SlotOwner; slotOwner != nil {
		return slotOwner.Claim(ctx, checkpoint)
	}
	return nil
}

// releaseSource removes the task's replication slot. The checkpoint has just been removed from the sink.
func (o *openTask) releaseSource(ctx context.Context, checkpoint *connector.Checkpoint) (droppedSlot string, err error) {
	return o.source.SlotOwner.Forget(ctx, checkpoint)
}

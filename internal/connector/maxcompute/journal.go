package maxcompute

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/tidwall/gjson"

	"millrace/internal/connector"
	"millrace/internal/connector/maxcompute/client"
)

// removalField is the field of the sink metadata that has the job id of a removal whose end has not been seen.
const removalField = "removal"

// journal is a checkpoint store that also keeps the id of the removal that is under way, so that whoever takes the task over, or
// resets it, can revoke that removal.
type journal struct {
	connector.ClosableStore
	client *client.Client

	mu      sync.Mutex
	removal string
	// doubt is the error of the last Save. That Save may land yet, and record would then put an older head back over it.
	doubt error
}

// Load implements connector.Store.
func (j *journal) Load(ctx context.Context) (*connector.Checkpoint, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.ClosableStore.Load(ctx)
}

// Acquire implements connector.Store. It raises the fence first, after which the last owner can begin no further removal.
func (j *journal) Acquire(ctx context.Context, previous int64) (int64, error) {
	epoch, err := j.ClosableStore.Acquire(ctx, previous)
	if err != nil {
		return epoch, err
	}
	checkpoint, err := j.Load(ctx)
	if err != nil {
		return epoch, err
	}
	return epoch, j.revoke(ctx, checkpoint)
}

// Forget implements connector.Store. It works on a damaged checkpoint too.
func (j *journal) Forget(ctx context.Context) error {
	if checkpoint, unread := j.Load(ctx); unread == nil {
		if err := j.revoke(ctx, checkpoint); err != nil {
			return err
		}
	}
	return j.ClosableStore.Forget(ctx)
}

func (j *journal) revoke(ctx context.Context, checkpoint *connector.Checkpoint) error {
	if checkpoint == nil {
		return nil
	}
	id := gjson.GetBytes(checkpoint.SinkMetadata, removalField).String()
	if id == "" {
		return nil
	}
	return j.client.Explain("revoke a statement of an earlier run", j.client.Revoke(ctx, id))
}

// Save implements connector.Store.
func (j *journal) Save(ctx context.Context, update connector.Update) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if update.Head == nil || j.removal == "" {
		j.doubt = j.ClosableStore.Save(ctx, update)
	} else {
		j.doubt = j.saveWithRemoval(ctx, update)
	}
	return j.doubt
}

// record is the client's Journal.
func (j *journal) record(ctx context.Context, id string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.doubt != nil {
		return j.doubt
	}
	j.removal = id
	checkpoint, err := j.ClosableStore.Load(ctx)
	if checkpoint == nil { // a task saves its first checkpoint before it changes any table
		return err
	}
	return j.saveWithRemoval(ctx, connector.Update{Head: &checkpoint.Head})
}

func (j *journal) saveWithRemoval(ctx context.Context, update connector.Update) (err error) {
	head, fields := *update.Head, map[string]json.RawMessage{}
	if err := json.Unmarshal(head.SinkMetadata, &fields); err != nil {
		return err
	}
	if fields[removalField], err = json.Marshal(j.removal); err != nil {
		return err
	}
	if head.SinkMetadata, err = json.Marshal(fields); err != nil {
		return err
	}
	update.Head = &head
	return j.ClosableStore.Save(ctx, update)
}

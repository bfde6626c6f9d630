package maxcompute

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/connector/maxcompute/client"
	"millrace/internal/fault"
)

const parallelCommits = 16

// A ticket's version says which tunnel has its session, so that a release which knows only uploads refuses an upsert.
const (
	uploadTicket = 1
	upsertTicket = 2
)

type ticket struct {
	Version int `json:"version"`
	client.Upload
}

// Publish commits the upsert sessions of one partition in the order of their tickets, and all other sessions in parallel. It
// returns nil or ErrExpired only once no session is open, so that no commit of an earlier run can arrive afterwards.
func (t *target) Publish(ctx context.Context, tickets []string) error {
	queues, err := t.queue(tickets)
	if err != nil {
		return err
	}
	expiry := warehousesink.ErrRepeatable
	for _, queue := range queues {
		if queue[0].Version == uploadTicket {
			expiry = warehousesink.ErrExpired // repeating the flush would double the appended rows
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCommits)
	expired := make([]error, len(queues))
	for i, queue := range queues {
		group.Go(fault.Guard(func() error {
			for _, staged := range queue {
				if err := t.commit(ctx, staged); errors.Is(err, client.ErrGone) {
					expired[i] = fmt.Errorf("%w: %s, session %s: %w", expiry, describePlace(staged.Place), staged.ID, err)
				} else if err != nil {
					return t.client.Explain("commit to "+describePlace(staged.Place), err)
				}
			}
			return nil
		}))
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return errors.Join(expired...)
}

// queue reads tickets, and groups those that must be committed one after another.
func (t *target) queue(tickets []string) (queues [][]ticket, _ error) {
	queueOf := map[client.Place]int{}
	for _, text := range tickets {
		var staged ticket
		if err := json.Unmarshal([]byte(text), &staged); err != nil || staged.Version != uploadTicket && staged.Version != upsertTicket || staged.ID == "" {
			return nil, fault.New(t.client.Where, "the checkpoint names an upload in a form that this version cannot read").
				WithFix("run the version of millrace that wrote it")
		}
		if i, found := queueOf[staged.Place]; found && staged.Version == upsertTicket {
			queues[i] = append(queues[i], staged)
		} else {
			queueOf[staged.Place], queues = len(queues), append(queues, []ticket{staged})
		}
	}
	return queues, nil
}

func (t *target) commit(ctx context.Context, staged ticket) error {
	if staged.Version == uploadTicket {
		return t.client.Commit(ctx, &staged.Upload)
	}
	defer t.letExpire(staged.ID)
	return t.client.CommitUpsert(ctx, staged.Place, staged.ID)
}

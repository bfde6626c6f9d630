package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// MaxBlocks is how many blocks a session takes.
const MaxBlocks = 20_000

// ErrGone says that a session can no longer be committed.
var ErrGone = errors.New("the session cannot be committed")

// Upload is a session of the batch tunnel. Its JSON is all that another process needs to commit it.
type Upload struct {
	Place
	ID string `json:"id"`
	// Blocks counts those written. Their ids run from 0.
	Blocks  int      `json:"blocks"`
	Columns []Column `json:"-"`
}

type uploadState struct {
	UploadID, Status  string
	Schema            wireSchema
	UploadedBlockList []struct{ BlockID int }
}

func parseUpload(answer reply, err error) (state uploadState, _ error) {
	if err != nil {
		return state, err
	} else if err := json.Unmarshal(answer.body, &state); err != nil {
		return state, malformed("the upload session", err)
	}
	state.Status = strings.ToLower(state.Status)
	return state, nil
}

// BeginUpload opens a session, and creates its partition if need be.
func (c *Client) BeginUpload(ctx context.Context, place Place) (*Upload, error) {
	r := c.tunnelRequest(http.MethodPost, place, map[string]string{"uploads": ""})
	if place.Partition != "" {
		r.query["create_partition"] = "true"
	}
	var state uploadState
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		state, err = parseUpload(c.paced(ctx, r, c.pacer(place.Table).sessions))
		return err
	})
	if err != nil {
		return nil, err
	} else if state.UploadID == "" {
		return nil, malformed("the upload session", errors.New("it has no id"))
	}
	return &Upload{Place: place, ID: state.UploadID, Columns: state.Schema.Columns.columns()}, nil
}

// WriteBlock streams the session's next block as fill writes it, without buffering the block. It calls fill again for each
// try, and the service keeps the last try's block.
func (c *Client) WriteBlock(ctx context.Context, upload *Upload, fill func(*Encoder) error) error {
	r := c.tunnelRequest(http.MethodPut, upload.Place, map[string]string{"uploadid": upload.ID, "blockid": strconv.Itoa(upload.Blocks)})
	c.carryRecords(&r, func(w io.Writer) error {
		encoder, err := NewEncoder(w, upload.Columns, c.Compression)
		if err != nil {
			return err
		} else if err := fill(encoder); err != nil {
			return err
		}
		return encoder.Close()
	})
	err := c.retry(ctx, func(ctx context.Context) error {
		_, err := c.paced(ctx, r, c.pacer(upload.Table).blocks)
		return err
	})
	if err == nil {
		upload.Blocks++
	}
	return err
}

// Commit makes a session's rows visible, and may be repeated. Each try first asks for the session's status, so nothing depends
// on how the service answers a second commit.
func (c *Client) Commit(ctx context.Context, upload *Upload) error {
	about := func(method string) request {
		return c.tunnelRequest(method, upload.Place, map[string]string{"uploadid": upload.ID})
	}
	var refusal error
	err := c.retry(ctx, func(ctx context.Context) error {
		state, err := parseUpload(c.send(ctx, about(http.MethodGet)))
		switch {
		case err != nil:
			return err
		case state.Status == "closed":
			return nil
		case state.Status == "closing":
			return errPending
		case slices.Contains([]string{"expired", "canceled", "critical"}, state.Status):
			return fmt.Errorf("%w: its status is %s", ErrGone, state.Status)
		case state.Status != "normal":
			return brokenError{fmt.Errorf("the upload session's status is %q", state.Status)}
		case !state.hasBlocks(upload.Blocks):
			return fmt.Errorf("%w: the service lists %d blocks, which are not the %d that were written", ErrGone, len(state.UploadedBlockList), upload.Blocks)
		case refusal != nil:
			return refusal
		}
		pacer := c.pacer(upload.Table)
		state, err = parseUpload(c.paced(ctx, about(http.MethodPost), pacer.commits, pacer.committing))
		switch {
		case hasCode(err, "StatusConflict"): // an earlier commit may have arrived in between
			refusal = err
			return errPending
		case err == nil && state.Status != "closed":
			return brokenError{fmt.Errorf("after its commit, the upload session's status is %q", state.Status)}
		}
		return err
	})
	if isStale(err) || hasCode(err, "NoSuchTable") {
		return fmt.Errorf("%w: %w", ErrGone, err)
	}
	return err
}

func (s *uploadState) hasBlocks(count int) bool {
	listed := map[int]bool{}
	for _, block := range s.UploadedBlockList {
		if block.BlockID < 0 || block.BlockID >= count {
			return false
		}
		listed[block.BlockID] = true
	}
	return len(listed) == count
}

package source

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
)

// A slot is named after its task, and two tasks may have the same name. Whichever confirmed the slot would discard
// changes that the other needs. So a task leaves a claim at the source, and touches no slot or publication that another
// has claimed.
//
// A slot cannot have a comment. The claim is the comment of the publication if the task created the publication, and
// otherwise the comment of an empty large object, which is the one thing that every account may create.

// slotStatisticsVersion is the first PostgreSQL version with pg_stat_replication_slots.
const slotStatisticsVersion = 140000

// readWrite overrides an account's default_transaction_read_only.
var readWrite = pgx.TxOptions{AccessMode: pgx.ReadWrite}

// claim names the task that a slot belongs to.
type claim struct {
	connector.Owner
	// Born is the creation time of the task's checkpoint, or 0 until there is one. It identifies a task even after its
	// sink's address has changed.
	Born int64 `json:"born,omitempty"`
}

func (s *Source) claimFor(checkpoint *connector.Checkpoint) claim {
	c := claim{Owner: s.config.Owner}
	if checkpoint != nil {
		c.Born = checkpoint.Born
	}
	return c
}

// admits reports whether two claims belong to the same task. A first run that was killed may go on from another
// machine.
func (c claim) admits(other claim) bool {
	return c.Born != 0 && c.Born == other.Born || c.Sink == other.Sink && (c.Born == 0 || c.Machine == other.Machine)
}

// comment returns the SQL literal of a comment that holds the claim.
func (c claim) comment(prefix string) string {
	encoded, _ := json.Marshal(c) // it holds only numbers and text
	return conn.Literal(prefix + " " + string(encoded))
}

// parseClaim returns nil for a comment that contains no claim.
func parseClaim(comment, prefix string) *claim {
	var c claim
	if encoded, found := strings.CutPrefix(comment, prefix+" "); !found || json.Unmarshal([]byte(encoded), &c) != nil {
		return nil
	}
	return &c
}

// markerComment returns the prefix of the comment of a large object that holds a claim.
func (s *Source) markerComment() string { return "millrace uses the slot " + s.name + " for" }

// ownership is what the source records about the owner of the slot and the publication.
type ownership struct {
	// Each of these is nil if there is none.
	slot        *slot
	publication *publication
	claim       *claim
	// markers lists the large objects with claims that the account may remove. stuck is set if there are claims that it
	// may not remove.
	markers []string
	stuck   bool
	// read is set if the server remembers that transactions were read from the slot.
	read bool
}

func (s *Source) readOwnership(ctx context.Context) (*ownership, error) {
	o := &ownership{}
	var err error
	o.slot, err = s.readSlot(ctx)
	if err != nil {
		return nil, err
	}
	o.publication, err = s.readPublication(ctx)
	if err != nil {
		return nil, err
	}
	if o.publication != nil {
		o.claim = o.publication.claim
	}
	// The newest marker counts. Markers from accounts that could not use the slot are ignored.
	rows, err := s.Query(ctx, `SELECT m.oid, d.description, pg_has_role(r.oid, 'USAGE') FROM pg_description d
		JOIN pg_largeobject_metadata m ON m.oid = d.objoid JOIN pg_roles r ON r.oid = m.lomowner
		WHERE d.classoid = 'pg_largeobject'::regclass AND starts_with(d.description, $1)
		AND (r.rolname = current_user OR r.rolreplication OR r.rolsuper) ORDER BY 1`, s.markerComment())
	for _, row := range rows {
		o.claim = parseClaim(row[1], s.markerComment())
		if row[2] == "t" {
			o.markers = append(o.markers, row[0])
		} else {
			o.stuck = true
		}
	}
	if err == nil && s.Version >= slotStatisticsVersion {
		rows, err = s.Query(ctx, "SELECT 1 FROM pg_stat_replication_slots WHERE slot_name = $1 AND total_txns > 0", s.name)
		o.read = len(rows) > 0
	}
	return o, s.Wrap("look up the owner of the replication slot", err)
}

// mayUse reports whether the slot is the task's own, or nobody's. The checkpoint is nil on a first run.
func (s *Source) mayUse(o *ownership, checkpoint *connector.Checkpoint) bool {
	switch {
	case o.slot == nil: // a task that has lost its slot must start over in any case
		return true
	case o.claim != nil:
		return o.claim.admits(s.claimFor(checkpoint))
	case checkpoint != nil:
		return checkpoint.Position.Origin == s.Lineage() && o.slot.confirmed <= checkpoint.Needed().Next.Txn
	default: // an administrator may have created the slot for this task, unless some task has used it
		return !o.read && (o.publication == nil || !o.publication.ours)
	}
}

func (s *Source) slotIsTaken() *fault.Problem {
	return fault.New(s.Where, "the replication slot %s belongs to another task named %s, or to this one with an earlier sink", s.name, s.config.Task).
		WithFix("give this task another name; or, if the other is no longer wanted, run `millrace reset` on it or "+
			"SELECT pg_drop_replication_slot('%s');", s.name)
}

// Claim implements connector.SlotOwner.
func (s *Source) Claim(ctx context.Context, checkpoint *connector.Checkpoint) error {
	// Most runs write nothing, and so take no lock that a frozen process could keep.
	if o, err := s.readOwnership(ctx); err != nil || o.claim != nil && *o.claim == s.claimFor(checkpoint) {
		return err
	}
	err := pgx.BeginTxFunc(ctx, s.DB, readWrite, func(tx pgx.Tx) error {
		// Of two tasks that start together, the second sees the claim of the first.
		if _, err := conn.Query(ctx, tx, "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", s.markerComment()); err != nil {
			return err
		}
		o, err := s.readOwnership(ctx)
		if err != nil {
			return err
		}
		if !s.mayUse(o, checkpoint) {
			return s.slotIsTaken()
		}
		return s.writeClaim(ctx, tx, o, s.claimFor(checkpoint))
	})
	if conn.Is(err, conn.Denied) {
		return fault.New(s.Where, "the account may not note in a large object that the slot %s is this task's", s.name).
			WithFix("GRANT EXECUTE ON FUNCTION lo_create(oid), lo_unlink(oid) TO %s;", s.Account)
	}
	return s.Wrap("claim the replication slot", err)
}

func (s *Source) writeClaim(ctx context.Context, tx pgx.Tx, o *ownership, c claim) error {
	if err := removeMarkers(ctx, tx, o); err != nil {
		return err
	}
	if p := o.publication; p != nil && p.ours && p.owned && !o.stuck {
		_, err := tx.Exec(ctx, s.commentPublicationSQL(c))
		return err
	}
	rows, err := conn.Query(ctx, tx, "SELECT lo_create(0)")
	if err == nil {
		_, err = tx.Exec(ctx, fmt.Sprintf("COMMENT ON LARGE OBJECT %s IS %s", rows[0][0], c.comment(s.markerComment())))
	}
	return err
}

func (s *Source) commentPublicationSQL(c claim) string {
	return "COMMENT ON PUBLICATION " + s.name + " IS " + c.comment(ourComment)
}

func removeMarkers(ctx context.Context, tx pgx.Tx, o *ownership) error {
	for _, oid := range o.markers {
		if _, err := conn.Query(ctx, tx, "SELECT lo_unlink($1::oid)", oid); err != nil {
			return err
		}
	}
	return nil
}

// Forget implements connector.SlotOwner.
func (s *Source) Forget(ctx context.Context, checkpoint *connector.Checkpoint) (removed string, err error) {
	s.closeReplicationConn()
	o, err := s.readOwnership(ctx)
	if err != nil {
		return "", err
	}
	// An unclaimed slot may have been created for another task's first run, so it is dropped only if the checkpoint
	// matches it.
	mine := o.slot == nil || checkpoint != nil && s.mayUse(o, checkpoint)
	if o.claim != nil {
		mine = o.claim.admits(s.claimFor(checkpoint))
	}
	if !mine {
		if o.slot != nil {
			s.config.Log.Warn("the replication slot stays, since it is not known to be this task's", "slot", s.name,
				"fix", "if no task needs it: SELECT pg_drop_replication_slot('"+s.name+"');")
		}
		return "", nil
	}
	if err := s.dropSlot(ctx); err != nil {
		return "", err
	}
	if o.slot != nil {
		removed = s.name
	}
	return removed, s.Wrap("drop the publication", pgx.BeginTxFunc(ctx, s.DB, readWrite, func(tx pgx.Tx) error {
		if o.publication != nil && o.publication.ours {
			if _, err := tx.Exec(ctx, "DROP PUBLICATION IF EXISTS "+s.name); err != nil {
				return err
			}
		}
		return removeMarkers(ctx, tx, o)
	}))
}

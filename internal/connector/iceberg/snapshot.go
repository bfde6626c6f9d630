package iceberg

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/lib/limit"
)

const (
	formatVersion = 2
	// reloadBranch gets the rows of a table that is imported again, until the import is complete.
	reloadBranch = "millrace-reload"
	// mostConflicts is how often a commit is tried before the task restarts.
	mostConflicts = 20
)

// newSnapshot returns the next snapshot of a branch, without its manifest list.
func newSnapshot(meta table.Metadata, branch string, schemaID int, operation table.Operation, summary ice.Properties) *table.Snapshot {
	return &table.Snapshot{
		SnapshotID: rand.Int64(), ParentSnapshotID: headOf(meta, branch), SequenceNumber: meta.LastSequenceNumber() + 1, SchemaID: &schemaID,
		TimestampMs: max(time.Now().UnixMilli(), meta.LastUpdatedMillis()), // Iceberg refuses a clock that has gone back
		Summary:     &table.Summary{Operation: operation, Properties: summary},
	}
}

// headOf returns the id of a branch's snapshot, or nil if there is no such branch.
func headOf(meta table.Metadata, branch string) *int64 {
	if snapshot := meta.SnapshotByName(branch); snapshot != nil {
		return &snapshot.SnapshotID
	}
	return nil
}

func snapshotUpdates(snapshot *table.Snapshot, branch string) []table.Update {
	return []table.Update{table.NewAddSnapshotUpdate(snapshot), table.NewSetSnapshotRefUpdate(branch, snapshot.SnapshotID, table.BranchRef, 0, 0, 0)}
}

func writeManifestList(files storage, snapshot *table.Snapshot, manifests []ice.ManifestFile) error {
	for i, manifest := range manifests {
		manifests[i] = withEmptyBounds(manifest)
	}
	var list bytes.Buffer
	if err := ice.WriteManifestList(formatVersion, &list, snapshot.SnapshotID, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, manifests); err != nil {
		return err
	}
	return files.WriteFile(snapshot.ManifestList, list.Bytes())
}

// withEmptyBounds keeps a partition bound that is the empty text. iceberg-go holds it as a nil slice, and would write NULL, which
// makes a filtered query skip the whole manifest.
func withEmptyBounds(m ice.ManifestFile) ice.ManifestFile {
	summaries := m.Partitions()
	for _, summary := range summaries {
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return ice.NewManifestFile(formatVersion, m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).Partitions(summaries).KeyMetadata(m.KeyMetadata()).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Build()
}

// commit applies updates if the table's branches and schema are still those of base. added is the snapshot that they add, if any.
// After table.ErrCommitFailed the commit cannot take effect any more. After another error it still may.
func (c *lakeCatalog) commit(ctx context.Context, id table.Identifier, base table.Metadata, files storage, updates []table.Update,
	added *table.Snapshot,
) (table.Metadata, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	meta, _, err := c.CommitTable(ctx, id, []table.Requirement{
		table.AssertTableUUID(base.TableUUID()),
		table.AssertRefSnapshotID(table.MainBranch, headOf(base, table.MainBranch)),
		table.AssertRefSnapshotID(reloadBranch, headOf(base, reloadBranch)),
		table.AssertCurrentSchemaID(base.CurrentSchema().ID), table.AssertLastAssignedFieldID(base.LastColumnID()),
	}, updates)
	if err != nil {
		// The reply may have been lost. A client that then repeats the request is even told of a conflict.
		var unread error
		if meta, _, unread = c.load(ctx, id); unread != nil {
			return nil, unread
		} else if added == nil || meta == nil || meta.SnapshotByID(added.SnapshotID) == nil {
			return nil, err
		}
		// The commit counts, but it may have been cut short before its last step.
		if embedded, ok := c.tableCatalog.(embeddedCatalog); ok {
			if err := embedded.renewHint(ctx, id); err != nil {
				return nil, err
			}
		}
	}
	removeOldMetadata(base, meta, files)
	return meta, nil
}

// removeOldMetadata removes the metadata files that have left the table's log. Not every catalog does that itself.
func removeOldMetadata(before, after table.Metadata, files storage) {
	if !after.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return
	}
	logged := map[string]bool{}
	for entry := range after.PreviousFiles() {
		logged[entry.MetadataFile] = true
	}
	for entry := range before.PreviousFiles() {
		if !logged[entry.MetadataFile] {
			_ = files.Remove(entry.MetadataFile) // one that stays only takes room
		}
	}
}

// retryConflicts calls attempt again while another writer's commit comes first.
func retryConflicts(ctx context.Context, attempt func() error) error {
	for tries := 1; ; tries++ {
		err := attempt()
		if !errors.Is(err, table.ErrCommitFailed) || tries == mostConflicts {
			return err
		}
		if err := limit.Sleep(ctx, rand.N(time.Duration(tries*tries)*time.Millisecond)); err != nil {
			return err
		}
	}
}

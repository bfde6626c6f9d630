package supervisor

import (
	"cmp"
	"context"
	"errors"
	"os"

	"millrace/internal/fault"
	"millrace/internal/task"
	"millrace/internal/task/control"
	"millrace/internal/task/taskfile"
)

// Editor makes and changes tasks for a client that must never receive their secrets.
type Editor struct {
	Host    *Host
	Catalog Catalog
}

// File is a task file with its secrets masked.
type File struct {
	taskfile.Masked
	// Revision is set for a stored task, and changes whenever its text does.
	Revision string `json:"revision,omitempty"`
}

// The values of Draft.Checkpoint.
const (
	keepCheckpoint   = "keep"
	forgetCheckpoint = "forget"
)

// Draft is a task file that may have masks.
type Draft struct {
	Text string `json:"text"`
	// Secrets has values for masks, under the names that File gives them.
	Secrets map[string]string `json:"secrets,omitempty"`
	// Revision is that of the File which was edited.
	Revision string `json:"revision,omitempty"`
	// Checkpoint is "keep" or "forget". It answers Saved.Question.
	Checkpoint string `json:"checkpoint,omitempty"`
	// DryRun runs preflight, and stores nothing.
	DryRun bool `json:"dryRun,omitempty"`
}

// Saved says what has become of a Draft.
type Saved struct {
	Name   string `json:"name"`
	Stored bool   `json:"stored"`
	// Stopped is set if the task was stopped, and stays so.
	Stopped bool `json:"stopped,omitempty"`
	// Question, if it is set, says why the draft needs a value for Checkpoint. Preflight has not run then.
	Question string `json:"question,omitempty"`
	// Problems are warnings. After a dry run, they include what has failed preflight.
	Problems []*fault.Problem `json:"problems,omitempty"`
}

// revision is random, and no hash of the text, with which a client could test guesses of a password.
func (d *Definition) revision() string { return cmp.Or(d.Revision, "first") }

// File returns a task's file, with masks for its secrets and its comments.
func (e Editor) File(ctx context.Context, name string) (File, error) {
	d, err := e.Catalog.stored(ctx, name)
	if err != nil {
		return File{}, err
	} else if d.Text == "" {
		return File{}, NoTask(name)
	}
	file, err := e.mask(d.Text, taskfile.NumberComments)
	file.Revision = d.revision()
	return file, err
}

// Mask hides the secrets and the comments that have been typed into a draft.
func (e Editor) Mask(text string) (File, error) { return e.mask(text, taskfile.HideTypedComments) }

func (e Editor) mask(text string, hide taskfile.CommentMask) (File, error) {
	masked, err := taskfile.Mask(text, hide, e.Host.TaskFactory.Connectors.Drivers)
	return File{Masked: masked}, err
}

// Plan returns the file that `millrace plan` would print for the draft's source, sink and tables.
func (e Editor) Plan(ctx context.Context, draft Draft) (File, error) {
	s, err := e.read(draft, Definition{})
	if err != nil {
		return File{}, err
	}
	plan, err := e.Host.TaskFactory.Plan(ctx, control.Target{Input: e.Host.Input(s.text)})
	if err != nil {
		return File{}, err
	}
	return e.mask(plan.Text(true), taskfile.ShowComments)
}

// Create stores a new task. It refuses a name that is taken.
func (e Editor) Create(ctx context.Context, draft Draft) (Saved, error) {
	s, err := e.read(draft, Definition{})
	if err != nil {
		return Saved{}, err
	}
	s.allow = func(d *Definition) error {
		if d.Text == "" {
			return nil
		}
		return control.Tagged(control.ErrRefused, fault.New("task "+d.Name, "the server has a task of that name").
			WithFix("give this task another name, or edit that one"))
	}
	if s.old, err = e.Catalog.stored(ctx, s.spec.Name); err == nil {
		err = s.allow(&s.old)
	}
	if err != nil {
		return Saved{}, err
	}
	// A task that does not import, such as the way back from a cut-over, would miss changes without its checkpoint.
	if draft.Checkpoint == "" && s.spec.Mode != taskfile.Incremental {
		factory := e.Host.TaskFactory
		if ran, _ := factory.NewTask(s.spec, os.TempDir(), factory.Log).HasRun(ctx); ran { // preflight reports an error
			return Saved{Name: s.spec.Name, Question: "an earlier task of this name has left a checkpoint"}, nil
		}
	}
	return e.save(ctx, s, draft)
}

// Edit changes a task's file, unless someone else has done so since the draft's revision.
func (e Editor) Edit(ctx context.Context, name string, draft Draft) (Saved, error) {
	unchanged := func(d *Definition) error {
		if d.Text == "" {
			return NoTask(name)
		} else if d.revision() != draft.Revision {
			return control.Tagged(control.ErrRefused, fault.New("task "+name, "someone else has changed its file meanwhile, so your edit is not stored").
				WithFix("load the file again, and repeat your edit"))
		}
		return nil
	}
	old, err := e.Catalog.stored(ctx, name)
	if err == nil {
		err = unchanged(&old)
	}
	if err != nil {
		return Saved{}, err
	}
	s, err := e.read(draft, old)
	if err != nil {
		return Saved{}, err
	}
	if s.spec.Name != name {
		return Saved{}, control.UsageError{Err: fault.New("task "+name, "the edit would name it %s, and a task cannot be renamed", s.spec.Name).
			WithFix("write name: %s", name)}
	}
	ends := e.Host.otherEnds(old.Text, s.text)
	if ends != "" && draft.Checkpoint == "" {
		return Saved{Name: name, Question: "the file names another " + ends}, nil
	}
	s.allow, s.moved, s.staysStopped = unchanged, ends != "", old.Stopped && !s.startOver
	return e.save(ctx, s, draft)
}

// read fills in a draft's masks, and checks the file.
func (e Editor) read(draft Draft, old Definition) (s submission, err error) {
	if draft.Text == "" {
		return s, control.UsageError{Err: errors.New("the task file is empty")}
	}
	if draft.Checkpoint != "" && draft.Checkpoint != keepCheckpoint && draft.Checkpoint != forgetCheckpoint {
		return s, control.UsageError{Err: errors.New("checkpoint must be keep or forget")}
	}
	drivers := e.Host.TaskFactory.Connectors.Drivers
	s.old, s.startOver = old, draft.Checkpoint == forgetCheckpoint
	if s.text, err = taskfile.Unmask(e.Host.Input(draft.Text), draft.Secrets, old.Text, drivers); err == nil {
		s.spec, err = taskfile.Load(e.Host.Input(s.text), drivers)
	}
	return s, err
}

func (e Editor) save(ctx context.Context, s submission, draft Draft) (Saved, error) {
	if draft.DryRun {
		problems, err := e.Host.preflight(ctx, *s.spec, s.startOver)
		if _, failed := errors.AsType[*task.PreflightError](err); failed {
			err = nil
		}
		return Saved{Name: s.spec.Name, Stopped: s.staysStopped, Problems: problems}, err
	}
	result, err := e.Host.store(ctx, s, e.Catalog)
	return Saved{Name: s.spec.Name, Stored: true, Stopped: s.staysStopped, Problems: result.Problems}, err
}

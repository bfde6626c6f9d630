package conn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/internal/fault"
)

// The SQLSTATE codes that the connectors act on.
const (
	Unsupported        = "0A000"
	NotNullViolation   = "23502"
	UniqueViolation    = "23505"
	CheckViolation     = "23514"
	NoSuchStatement    = "26000"
	NoSuchDatabase     = "3D000"
	NoSuchSchema       = "3F000"
	Serialization      = "40001"
	Deadlock           = "40P01"
	Denied             = "42501"
	SyntaxError        = "42601"
	NoSuchColumn       = "42703"
	NoSuchObject       = "42704"
	DuplicateObject    = "42710"
	NoSuchFunction     = "42883"
	NoSuchTable        = "42P01"
	DuplicateDatabase  = "42P04"
	DuplicateStatement = "42P05"
	DuplicateSchema    = "42P06"
	DuplicateTable     = "42P07"
	NoMatchingKey      = "42P10"
	InUse              = "55006"
	LockNotAvailable   = "55P03"
	readOnly           = "25006"
	loginRefused       = "28"
)

// transientErrors lists the transient codes and classes, which say nothing about the request: a broken connection, a rollback,
// a lack of resources, a lock, a shutdown, or a server that is read-only for now.
var transientErrors = []string{"08", readOnly, "25P03", "40", "53", InUse, LockNotAvailable, "57", "58030"}

// badValueErrors lists the codes and classes that one row's values cause: bad data, NOT NULL, CHECK, an exclusion, a size
// limit, a trigger's RAISE. A duplicate key or a missing parent is not among them: those say that the copy has
// diverged.
var badValueErrors = []string{"22", NotNullViolation, CheckViolation, "23P01", "54000", "54001", "P0001", "P0004"}

// hologresTransient are texts by which Hologres says that it is busy, or that a table has just changed.
var hologresTransient = []string{
	"readonly mode", "read-only mode", "resource busy", "too many clients", "mismatches the version of the table", "invalid table id",
}

// Code returns the SQLSTATE of err, or "" if the server did not send it.
func Code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// Message returns the server's own words for err, or else all of err.
func Message(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Error()
	}
	return err.Error()
}

// Is reports whether err has one of these codes, or is of one of these two-letter classes.
func Is(err error, codes ...string) bool {
	code := Code(err)
	return code != "" && slices.ContainsFunc(codes, func(c string) bool { return strings.HasPrefix(code, c) })
}

// RefusesValue reports whether the server refused a statement for the values of one of its rows.
func RefusesValue(err error) bool { return Is(err, badValueErrors...) }

// Wrap says where and in what operation err arose, and marks it if a restart may cure it.
func (s *Server) Wrap(operation string, err error) error {
	if _, explained := errors.AsType[*fault.Problem](err); err == nil || explained {
		return err
	}
	if _, login := errors.AsType[*pgconn.ConnectError](err); login {
		return s.explainLogin(err)
	}
	switch {
	case Is(err, readOnly):
		return fault.Transient(fmt.Errorf("%s: %s: the server is read-only: %w", s.Where, operation, err))
	case s.Passes(err):
		return fault.Transient(fmt.Errorf("%s: %s: %w", s.Where, operation, s.watch.Explain(err)))
	case Is(err, Denied):
		return explained{fault.New(s.Where, "%s: %v", operation, err).WithFix("grant %s that right, or use another account", s.Account), err}
	default:
		return fmt.Errorf("%s: %s: %w", s.Where, operation, err)
	}
}

// explained is a Problem that keeps its cause, so that Is can still find the SQLSTATE.
type explained struct {
	*fault.Problem
	cause error
}

func (e explained) Unwrap() []error { return []error{e.Problem, e.cause} }

// Passes reports whether the same request may succeed later.
func (s *Server) Passes(err error) bool {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		said := func(text string) bool { return strings.Contains(strings.ToLower(e.Message), text) }
		return Is(err, transientErrors...) || s.Hologres && (e.Code == NoSuchColumn || slices.ContainsFunc(hologresTransient, said))
	}
	_, network := errors.AsType[net.Error](err)
	return network || pgconn.SafeToRetry(err) || slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, pgconn.ErrConnClosed},
		func(broken error) bool { return errors.Is(err, broken) })
}

func (s *Server) explainLogin(err error) error {
	if _, known := errors.AsType[*fault.Problem](err); err == nil || known || errors.Is(err, context.Canceled) {
		return err
	}
	// The driver reports each attempt, with TLS and without, on a line of its own.
	reason := err.Error()[strings.LastIndexByte(err.Error(), '\t')+1:]
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		reason = e.Message
	}
	problem := fault.New(s.Where, "cannot connect: %s", reason)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case Is(err, loginRefused):
		problem.Fix = s.login.Advice() + ", and that " + s.admissionFix()
		return s.login.Refused(explained{problem, err})
	case Is(err, NoSuchDatabase):
		problem.Fix = "check the database in the URL"
	case untrusted || strings.Contains(reason, "x509:"):
		problem.Fix = "name the server's certificate authority with ?sslrootcert=FILE, or use ?sslmode=require"
	case Code(err) == "" && strings.Contains(reason, "server refused TLS"):
		problem.Fix = "turn TLS on at the server, or take the TLS options out of the URL"
	case s.Passes(err):
		return fault.Transient(explained{problem.WithFix("check the host and the port, and that the server is up"), err})
	case Code(err) == "":
		problem.Fix = "check that the host and the port are those of a PostgreSQL server"
	}
	return explained{problem, err}
}

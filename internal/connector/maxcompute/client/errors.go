package client

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"millrace/internal/fault"
)

// errPending tells retry that the operation is still running, so that it polls again.
var errPending = errors.New("the service is still at work")

// Error is a refusal by the service.
type Error struct {
	// Status is zero for a statement that failed.
	Status                   int
	Code, Message, RequestID string
}

func (e *Error) Error() string {
	text := cmp.Or(e.Code, fmt.Sprintf("HTTP %d", e.Status)) + ": " + e.Message
	if e.RequestID != "" {
		text += " (request " + e.RequestID + ")"
	}
	return text
}

// brokenError is a call that got no whole reply. It may have taken effect.
type brokenError struct{ error }

func (e brokenError) Unwrap() error { return e.error }

type malformedError struct{ error }

func malformed(what string, cause error) error {
	return malformedError{fmt.Errorf("cannot read %s in the reply: %w", what, cause)}
}

func (c *Client) parseError(in *http.Response, body []byte) *Error {
	var fields struct{ Code, Message string }
	if xml.Unmarshal(body, &fields) != nil && json.Unmarshal(body, &fields) != nil || fields.Code == "" {
		fields.Message = cmp.Or(fields.Message, http.StatusText(in.StatusCode))
	}
	return &Error{Status: in.StatusCode, Code: fields.Code, Message: c.scrub(fields.Message), RequestID: in.Header.Get("x-odps-request-id")}
}

// scrub makes one line of a message, without any credentials that it repeats.
func (c *Client) scrub(message string) string {
	return fmt.Sprintf("%.600s", strings.Join(strings.Fields(c.Access.Scrub(message)), " "))
}

func hasCode(err error, codes ...string) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, refusal.Code)
}

func hasStatus(err error, statuses ...int) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(statuses, refusal.Status)
}

func mentions(err error, words string) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && strings.Contains(strings.ToLower(refusal.Message), words)
}

func isThrottling(err error) bool {
	return hasStatus(err, http.StatusTooManyRequests) ||
		hasCode(err, "FlowExceeded", "SlotExceeded", "QPSExceeded", "RequestQuotaExceeded")
}

// isPassing reports whether the error is transient: the same call may succeed soon.
func isPassing(err error) bool {
	if _, broken := errors.AsType[brokenError](err); broken {
		return !isTLSMismatch(err)
	}
	refusal, ok := errors.AsType[*Error](err)
	return ok && (refusal.Status >= http.StatusInternalServerError || refusal.Status == http.StatusPermanentRedirect) ||
		hasCode(err, "MetaTransactionFailed", "NoSuchSchema", "CorruptedDataStream", "DataUnderReplication") ||
		mentions(err, "odps-0110061") // a statement met another that changed the same table
}

func isTLSMismatch(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || errors.Is(err, http.ErrSchemeMismatch)
}

// isStale reports whether the error means that a session is no longer usable, but a new session would work.
func isStale(err error) bool {
	return hasCode(err, "SchemaModified", "TableModified", "DataVersionConflict", "StreamSessionNotFound", "NoSuchUpload", "NoSuchPartition") ||
		hasCode(err, "UpsertSessionNotFound") || hasCode(err, "StatusConflict") && mentions(err, "expired")
}

// Explain marks an action's error as transient, or else turns it into a Problem that tells the operator what to do. It returns
// errors from the caller's own rows unchanged.
func (c *Client) Explain(action string, err error) error {
	_, refused := errors.AsType[*Error](err)
	_, broken := errors.AsType[brokenError](err)
	_, garbled := errors.AsType[malformedError](err)
	if !refused && !broken && !garbled {
		return err
	}
	problem := fault.New(c.Where, "%s: %v", action, err)
	switch {
	case isPassing(err) || isStale(err):
		return fault.Transient(problem)
	case isTLSMismatch(err):
		return problem.WithFix("name the authority with tls-ca=FILE, or add tls=false for an endpoint that speaks plain HTTP")
	case hasCode(err, "RequestTimeTooSkewed", "AuthenticationRequestExpired"):
		return problem.WithFix("set this machine's clock, and renew the security token if there is one")
	case hasCode(err, "SignatureNotMatch", "Unauthorized") || hasStatus(err, http.StatusUnauthorized):
		return problem.WithFix("check the AccessKey, any security token, and the URL's region")
	case hasCode(err, "NoPermission", "AccessDenied") || mentions(err, "authorization"):
		return problem.WithFix("grant the account CreateInstance, CreateTable and List on project %s, and Describe, Select, Download, Alter and Update on the tables", c.Project)
	case hasCode(err, "NoSuchTable"):
		return problem.WithFix("restore the table, or run `millrace reset` to write it anew")
	case garbled || hasCode(err, "NoSuchProject", "NoSuchObject") || hasStatus(err, http.StatusNotFound):
		return problem.WithFix("check that the URL reads maxcompute://ENDPOINT/api/PROJECT, with the endpoint of the project's region")
	default:
		return problem.WithFix("look the code up in MaxCompute's list of errors, remove the cause, and run the task again")
	}
}

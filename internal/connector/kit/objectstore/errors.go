package objectstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/storage"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"

	"millrace/internal/fault"
	"millrace/internal/lib/limit"
)

const (
	tries = 7
	// A request gets patience, and a second more for each slowestRate bytes.
	patience    = time.Minute
	slowestRate = 128 << 10
)

// refusal is a Problem that is also fs.ErrNotExist or fs.ErrExist.
type refusal struct {
	*fault.Problem
	kind error
}

func (r refusal) Unwrap() []error { return []error{r.Problem, r.kind} }

// try makes a request about an object of the given size, and repeats it while it fails in a way that may pass.
func (b *Bucket) try(ctx context.Context, verb, key string, size int64, request func(context.Context) error) error {
	pauses := limit.NewBackoff(50*time.Millisecond, 2*time.Second)
	for try := 1; ; try++ {
		limited, cancel := context.WithTimeout(ctx, patience+time.Duration(size/slowestRate)*time.Second)
		err := request(limited)
		silent := limited.Err() != nil
		cancel()
		if err == nil {
			return nil
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		if problem, ok := errors.AsType[*fault.Problem](err); ok { // there are no credentials
			return fault.Transient(problem)
		}
		err = b.explain(verb+" "+b.String()+"/"+key, err)
		if !fault.IsTransient(err) || try == tries || silent {
			return err
		}
		if err := limit.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}

// answerIn returns the HTTP status and the store's error code in a client's error. The status is 0 if no answer came.
func answerIn(err error) (status int, code string) {
	if failed, ok := errors.AsType[smithy.APIError](err); ok {
		code = failed.ErrorCode()
	}
	if failed, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && failed.Response != nil && failed.Response.Response != nil {
		return failed.HTTPStatusCode(), code
	}
	if failed, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return failed.StatusCode, failed.ErrorCode
	}
	if failed, ok := errors.AsType[*googleapi.Error](err); ok {
		return failed.Code, ""
	}
	if failed, ok := errors.AsType[*oauth2.RetrieveError](err); ok && failed.Response.StatusCode < http.StatusInternalServerError {
		return http.StatusUnauthorized, failed.ErrorCode
	}
	if errors.Is(err, storage.ErrObjectNotExist) || errors.Is(err, storage.ErrBucketNotExist) {
		return http.StatusNotFound, ""
	}
	return 0, ""
}

// explain sorts an error by the store's answer. The Go CDK's own codes will not do: they take a refusal, an unknown host, and any
// error with 301 in its text for a missing object.
func (b *Bucket) explain(operation string, err error) error {
	status, code := answerIn(err)
	is := func(codes ...string) bool { return slices.Contains(codes, code) }
	// The store's message is left out, since some repeat the request's credentials.
	problem := fault.New(b.where, "%s: %s", operation, strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, b.mask(code))))
	if status < http.StatusMultipleChoices && code == "" {
		problem = fault.New(b.where, "%s: %s", operation, b.describe(err))
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return problem.WithFix("check the endpoint's name; for a private certificate authority, set SSL_CERT_FILE")
	case is("NoSuchBucket", "ContainerNotFound"):
		return b.noBucket()
	case status == http.StatusNotFound:
		return refusal{problem.WithFix("put the object back, and let nothing else remove the task's files"), fs.ErrNotExist}
	case status == http.StatusPreconditionFailed, is("BlobAlreadyExists"):
		return refusal{problem.WithFix("let only one process write there"), fs.ErrExist}
	case status == http.StatusNotImplemented && strings.HasPrefix(operation, "write"):
		return b.noConditions()
	case status == http.StatusMovedPermanently, is("AuthorizationHeaderMalformed", "IllegalLocationConstraintException"):
		return problem.WithFix("add the bucket's region to the URL, as in region=eu-west-1")
	case is("RequestTimeTooSkewed"):
		return problem.WithFix("set this machine's clock")
	case is("ExpiredToken", "TokenRefreshRequired"):
		return fault.Transient(problem.WithFix("renew the credentials"))
	case status == http.StatusInsufficientStorage, is("QuotaExceeded"):
		return problem.WithFix("free some space in the store, and run the task again; no row is lost")
	case status == http.StatusUnauthorized, is("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "AuthenticationFailed"):
		return problem.WithFix("check the credentials")
	case status == http.StatusForbidden:
		return problem.WithFix("check the credentials, and let them list the bucket, and read, write and delete objects under the prefix")
	case status == http.StatusTooManyRequests, is("SlowDown", "ServerBusy"):
		return fault.Transient(problem.WithFix("the store is throttling; a longer sink.flushIntervalMs or fewer partitions need fewer requests"))
	case status < http.StatusMultipleChoices, status >= http.StatusInternalServerError, status == http.StatusRequestTimeout,
		status == http.StatusConflict, is("RequestTimeout", "BadDigest", "IncompleteBody"):
		return fault.Transient(problem.WithFix("check that the store is up, and the URL's endpoint"))
	default:
		return problem.WithFix("check the URL's bucket and options")
	}
}

func (b *Bucket) noBucket() error {
	return fault.New(b.where, "the bucket %s does not exist", b.Bucket).WithFix("create it, or check its name and the URL's endpoint")
}

// describe returns the text of an error that is not a store's answer.
func (b *Bucket) describe(err error) string {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return b.mask(err.Error())
}

// queryPattern matches the options of a URL, where Azure has its signatures.
var queryPattern = regexp.MustCompile(`\?[^\s"]+`)

func (b *Bucket) mask(text string) string {
	for _, secret := range []string{b.Secret, b.Token} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return queryPattern.ReplaceAllString(text, "")
}

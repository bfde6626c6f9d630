package remote

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"millrace/internal/fault"
)

var glueOptions = []string{"catalog-id"}

func (c *Catalog) connectGlue(context.Context) (catalog.Catalog, error) {
	if name := strings.Join(c.Namespace, "."); len(c.Namespace) > 1 || name != strings.ToLower(name) {
		return nil, fault.New(c.where, "a Glue database has a name in lower case, with no dot").WithFix("change the URL's namespace")
	}
	config, err := c.awsConfig()
	if err != nil {
		return nil, err
	}
	config.BaseEndpoint, config.HTTPClient = &c.address, &http.Client{
		Transport: c.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	// Only a request that was throttled is known not to have been carried out.
	config.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.Retryables = []retry.IsErrorRetryable{retry.RetryableErrorCode{Codes: retry.DefaultThrottleErrorCodes}}
		})
	}
	config.APIOptions = append(config.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("explain",
			func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
				out, metadata, err := next.HandleInitialize(ctx, in)
				return out, metadata, c.explainGlue(ctx, err)
			}), middleware.Before)
	})
	properties := c.stores.Properties()
	for option, property := range map[string]string{"warehouse": "warehouse", "catalog-id": glue.CatalogIdKey} {
		if c.url.Query.Has(option) {
			properties[property] = c.url.Query.Get(option)
		}
	}
	return glue.NewCatalog(glue.WithAwsConfig(config), glue.WithAwsProperties(properties))
}

func (c *Catalog) explainGlue(ctx context.Context, err error) error {
	if _, explained := errors.AsType[*fault.Problem](err); err == nil || explained {
		return err
	}
	refusal, answered := errors.AsType[smithy.APIError](err)
	if !answered {
		return c.unreached(ctx, err)
	}
	// The message of a refused signature repeats the request, with its session token.
	problem := fault.New(c.where, "Glue answers %s with %s", middleware.GetOperationName(ctx), refusal.ErrorCode())
	switch refusal.ErrorCode() {
	case "EntityNotFoundException", "AlreadyExistsException", "ConcurrentModificationException":
		return err // iceberg-go acts on these
	case "AccessDeniedException":
		return problem.WithFix("allow glue:GetDatabase, CreateDatabase, GetTable, GetTables, CreateTable, UpdateTable and DeleteTable, in Lake Formation too")
	case "UnrecognizedClientException", "InvalidSignatureException", "IncompleteSignatureException":
		return problem.WithFix("check the AWS credentials, the region, and this machine's clock")
	case "InvalidInputException", "ValidationException", "ResourceNumberLimitExceededException":
		return fault.New(c.where, "%s: %s", problem.What, refusal.ErrorMessage()).WithFix("change what Glue names, or raise its quota")
	default:
		return fault.Transient(problem.WithFix("check that the URL's host is Glue's; a longer sink.flushIntervalMs makes fewer commits"))
	}
}

package objectstore

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/blob/s3blob"
	"gocloud.dev/gcp"
	"golang.org/x/oauth2"
	"google.golang.org/api/option"

	"millrace/internal/fault"
	"millrace/internal/lib/credentials"
)

// Open returns a bucket, and sends it no request. Files wait in spoolDir until they are uploaded. The where prefixes every error.
func Open(ctx context.Context, where string, address Address, spoolDir string) (*Bucket, error) {
	b := &Bucket{Address: address, where: where, spoolDir: spoolDir, partBytes: defaultPartBytes}
	// The clients keep the context, to renew their tokens with.
	ctx = context.WithoutCancel(ctx)
	var err error
	switch address.Kind {
	case S3:
		b.blobs, err = b.openS3(ctx)
	case GCS:
		b.blobs, err = b.openGCS(ctx)
	default:
		b.blobs, err = b.openAzure(ctx)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Bucket) openS3(ctx context.Context) (*blob.Bucket, error) {
	config, err := credentials.AWSConfig(b.where, b.Region, aws.Credentials{AccessKeyID: b.User, SecretAccessKey: b.Secret, SessionToken: b.Token})
	if err != nil {
		return nil, err
	}
	b.s3 = s3.NewFromConfig(config, func(o *s3.Options) {
		if b.Endpoint != "" {
			o.BaseEndpoint = &b.Endpoint
		}
		o.UsePathStyle = b.PathStyle == "true" || b.PathStyle == "" && o.BaseEndpoint != nil
		o.Retryer = aws.NopRetryer{} // Bucket.try repeats the requests of all three clients
		// Many compatible stores refuse the SDK's own checksums. An upload carries Content-MD5 instead.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return s3blob.OpenBucket(ctx, b.s3, b.Bucket, nil)
}

func (b *Bucket) openGCS(ctx context.Context) (*blob.Bucket, error) {
	tokens := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: b.Token})
	if b.Token == "" {
		found, err := gcp.DefaultCredentials(ctx)
		if err != nil {
			return nil, fault.New(b.where, "found no Google credentials: %s", b.describe(err)).
				WithFix("set GOOGLE_APPLICATION_CREDENTIALS, or give the machine or the pod a service account")
		}
		tokens = found.TokenSource
	}
	client, err := gcp.NewHTTPClient(gcp.DefaultTransport(), tokens)
	if err != nil {
		return nil, err
	}
	var settings gcsblob.Options
	if b.Endpoint != "" {
		settings.ClientOptions = append(settings.ClientOptions, option.WithEndpoint(strings.TrimSuffix(b.Endpoint, "/")+"/storage/v1/"))
	}
	return gcsblob.OpenBucket(ctx, client, b.Bucket, &settings)
}

func (b *Bucket) openAzure(ctx context.Context) (*blob.Bucket, error) {
	client, err := b.azureClient()
	if err != nil {
		return nil, fault.New(b.where, "cannot log in to Azure: %s", b.describe(err)).
			WithFix("write ACCOUNT:KEY@ before the container, or add account=NAME, or set AZURE_STORAGE_ACCOUNT")
	}
	return azureblob.OpenBucket(ctx, client, nil)
}

func (b *Bucket) azureClient() (*container.Client, error) {
	settings := new(azureblob.ServiceURLOptions)
	if b.Secret == "" && b.Token == "" {
		settings = azureblob.NewDefaultServiceURLOptions()
	}
	settings.AccountName = cmp.Or(b.User, settings.AccountName)
	service, err := azureblob.NewServiceURL(settings)
	if b.Endpoint != "" {
		service, err = azureblob.ServiceURL(strings.TrimSuffix(b.Endpoint+"?"+settings.SASToken, "?")), nil
	}
	if err != nil {
		return nil, err
	}
	address, err := url.JoinPath(string(service), b.Bucket)
	switch {
	case err != nil:
		return nil, err
	case b.Secret != "":
		key, err := container.NewSharedKeyCredential(b.User, b.Secret)
		if err != nil {
			return nil, err
		}
		return container.NewClientWithSharedKeyCredential(address, key, nil)
	case b.Token != "":
		return container.NewClientWithNoCredential(address+"?"+strings.TrimPrefix(b.Token, "?"), nil)
	default:
		return azureblob.NewDefaultClient(service, azureblob.ContainerName(b.Bucket))
	}
}

package credentials

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/rds/auth"
	"github.com/aws/smithy-go/logging"

	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
)

const (
	regionOption = "aws-region"
	regionName   = `[a-z]+(?:-[a-z]+)+-\d+`
)

var (
	regionPattern = regexp.MustCompile(`^` + regionName + `$`)
	// In China the region follows "rds", and elsewhere it comes before it.
	regionInHost = regexp.MustCompile(`\.(` + regionName + `)\.(?:rds\.)?amazonaws\.com(?:\.cn)?\.?$`)
)

// AWS is the identity of this process, as the SDK finds it: in the environment, a profile, a web identity, or the container's or
// the instance's metadata service. It looks for nothing until it is first used.
type AWS struct {
	where string
	// asker names what needs the identity, in an error.
	asker string
	load  func() (aws.Config, error)
	// region is from the URL, and may be empty.
	region string
}

func newAWS(where string, url endpoint.URL) (*AWS, error) {
	region := url.Query.Get(regionOption)
	if region != "" && !regionPattern.MatchString(region) {
		return nil, fault.New(where, "the URL's aws-region is not the name of a region").WithFix("write it as in aws-region=eu-west-1")
	}
	return awsIdentity(where, "auth=aws-iam", cmp.Or(region, RegionOf(url.Host))), nil
}

func awsIdentity(where, asker, region string) *AWS {
	return &AWS{where: where, asker: asker, region: region, load: sync.OnceValues(func() (aws.Config, error) {
		return config.LoadDefaultConfig(context.Background(), config.WithDefaultRegion(region), config.WithLogger(logging.Nop{}))
	})}
}

// RegionOf returns the region in the name of one of Amazon's hosts, or "".
func RegionOf(host string) string {
	if found := regionInHost.FindStringSubmatch(strings.ToLower(host)); found != nil {
		return found[1]
	}
	return ""
}

// AWSConfig returns the configuration of a client of AWS. Given keys, it consults nothing else. Without them it uses the
// identity of this process, and the profile's region unless one is given.
func AWSConfig(where, region string, keys aws.Credentials) (aws.Config, error) {
	const defaultRegion = "us-east-1"
	if keys.HasKeys() {
		static := aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return keys, nil })
		return aws.Config{Region: cmp.Or(region, defaultRegion), Credentials: static, Logger: logging.Nop{}}, nil
	}
	identity := awsIdentity(where, "millrace", region)
	loaded, err := identity.load()
	if err != nil {
		return loaded, fault.New(where, "the AWS configuration cannot be read: %v", err).WithFix("check AWS_PROFILE and the files in ~/.aws")
	}
	loaded.Region, loaded.Credentials = cmp.Or(region, loaded.Region, defaultRegion), identity
	return loaded, nil
}

// Retrieve returns the current keys. The SDK renews temporary keys when they expire.
func (a *AWS) Retrieve(ctx context.Context) (keys aws.Credentials, err error) {
	limited, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	loaded, err := a.load()
	if err == nil {
		keys, err = loaded.Credentials.Retrieve(limited)
	}
	if err == nil {
		return keys, nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return keys, ctx.Err()
	}
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		err = errors.New("the profile's credential_process failed") // the SDK's error may quote the program's output
	}
	return keys, fault.Transient(fault.New(a.where, "%s found no AWS credentials: %v", a.asker, err).
		WithFix("give the machine or the pod a role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"))
}

// databaseToken signs a password for RDS or Aurora. It is valid for 15 minutes, and only for this address and user.
func (a *AWS) databaseToken(ctx context.Context, address, user string) (string, error) {
	loaded, err := a.load() // Retrieve reports a failure
	region := cmp.Or(a.region, loaded.Region)
	if region == "" && err == nil {
		return "", fault.New(a.where, "auth=aws-iam needs the server's region, and the host name does not show it").
			WithFix("add aws-region=REGION to the URL, or set AWS_REGION")
	}
	return auth.BuildAuthToken(ctx, address, region, user, a)
}

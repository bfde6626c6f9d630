// Package fileio gives iceberg-go its access to object stores, through package objectstore. So Iceberg's files get the same
// retries, errors and use of memory as any others.
//
// iceberg-go opens a store through a registry for the whole process, and passes it only properties. One of them names the Stores
// of the sink that asks.
package fileio

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"

	iceio "github.com/apache/iceberg-go/io"

	"millrace/internal/connector/kit/objectstore"
	"millrace/internal/fault"
)

const (
	storesProperty = "millrace.stores"
	// maxBuckets bounds the clients that are kept, since a catalog vends new credentials all the time.
	maxBuckets = 256
)

// kinds has the kind of store for each scheme of a location.
var kinds = map[string]string{
	"s3": objectstore.S3, "s3a": objectstore.S3, "s3n": objectstore.S3, "gs": objectstore.GCS,
	"abfs": objectstore.Azure, "abfss": objectstore.Azure, "wasb": objectstore.Azure, "wasbs": objectstore.Azure,
}

// open holds each Stores that has not been closed, by its id.
var open sync.Map

func init() {
	for scheme := range kinds {
		iceio.Register(scheme, func(ctx context.Context, _ *url.URL, properties map[string]string) (iceio.IO, error) {
			stores, ok := open.Load(properties[storesProperty])
			if !ok {
				return nil, errors.New("the sink has been closed")
			}
			return stores.(*Stores).IO(ctx, properties), nil
		})
	}
}

// Stores is one sink's access to object stores. It is safe for concurrent use.
type Stores struct {
	id, where, spoolDir string
	// own is what the sink's URL says about its store.
	own objectstore.Address
	// life ends at Close.
	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	buckets map[objectstore.Address]*objectstore.Bucket
}

// New returns the stores of a sink. The options and credentials of own serve for every bucket of its kind.
func New(where string, own objectstore.Address, spoolDir string) *Stores {
	s := &Stores{id: rand.Text(), where: where, spoolDir: spoolDir, own: own, buckets: map[objectstore.Address]*objectstore.Bucket{}}
	s.life, s.end = context.WithCancel(context.Background())
	open.Store(s.id, s)
	return s
}

// Properties returns what a catalog must add to the properties of its tables' files. They hold no secret.
func (s *Stores) Properties() map[string]string { return map[string]string{storesProperty: s.id} }

// Close ends all access.
func (s *Stores) Close() error {
	open.Delete(s.id)
	s.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, bucket := range s.buckets {
		errs = append(errs, bucket.Close())
	}
	clear(s.buckets)
	return errors.Join(errs...)
}

// IO returns the access to files for as long as the context lasts. The properties are a catalog's, and may be nil.
func (s *Stores) IO(ctx context.Context, properties map[string]string) IO {
	for name := range properties {
		// iceberg-go keeps an IO with vended credentials for later calls, which have other contexts.
		if name == iceio.S3AccessKeyID || name == iceio.GCSOAuthToken || strings.HasPrefix(name, iceio.ADLSSasTokenPrefix) {
			ctx = s.life
		}
	}
	return IO{ctx, s, properties}
}

// Location returns a prefix of a bucket in the form that other engines read. They know Azure only as abfss://.
func Location(where string, address objectstore.Address, prefix string) (string, error) {
	root := address.String()
	if address.Kind == objectstore.Azure {
		account := cmp.Or(address.User, os.Getenv("AZURE_STORAGE_ACCOUNT"))
		if account == "" {
			return "", fault.New(where, "Iceberg's locations name the storage account, and the URL does not").WithFix("add account=NAME")
		}
		root = "abfss://" + address.Bucket + "@" + account + ".dfs.core.windows.net"
	}
	return strings.TrimSuffix(root+"/"+prefix, "/"), nil
}

// CheckScheme refuses a location that is in no object store.
func (s *Stores) CheckScheme(location string) error {
	if scheme, _, _ := strings.Cut(location, "://"); kinds[scheme] == "" {
		return fault.New(s.where, "%s is in no object store that millrace can use", location).
			WithFix("give the catalog a warehouse in S3, Google Cloud Storage or Azure, or write to a folder with iceberg:DIR")
	}
	return nil
}

// resolve returns the bucket and the key of a location. Iceberg takes a location as it is, with no percent-decoding.
func (s *Stores) resolve(ctx context.Context, location string, properties map[string]string) (*objectstore.Bucket, string, error) {
	scheme, rest, _ := strings.Cut(location, "://")
	authority, key, _ := strings.Cut(rest, "/")
	if err := s.CheckScheme(location); err != nil {
		return nil, "", err
	}
	address := s.address(kinds[scheme], authority, properties)
	if err := address.Validate(s.where); err != nil {
		return nil, "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if bucket := s.buckets[address]; bucket != nil {
		return bucket, key, nil
	}
	bucket, err := objectstore.Open(ctx, s.where, address, s.spoolDir)
	if err != nil {
		return nil, "", err
	}
	if len(s.buckets) >= maxBuckets {
		clear(s.buckets) // some may be in use, and their idle connections close by themselves
	}
	s.buckets[address] = bucket
	return bucket, key, nil
}

// address prefers the URL's options to the catalog's, and the catalog's credentials to the URL's.
func (s *Stores) address(kind, authority string, properties map[string]string) (a objectstore.Address) {
	if s.own.Kind == kind {
		a = s.own
	}
	a.Kind, a.Bucket = kind, authority
	switch kind {
	case objectstore.S3:
		a.Endpoint = cmp.Or(a.Endpoint, properties[iceio.S3EndpointURL])
		a.Region = cmp.Or(a.Region, properties[iceio.S3Region], properties[iceio.S3ClientRegion])
		if pathStyle, err := strconv.ParseBool(properties["s3.path-style-access"]); err == nil {
			a.PathStyle = cmp.Or(a.PathStyle, strconv.FormatBool(pathStyle))
		}
		if key := properties[iceio.S3AccessKeyID]; key != "" {
			a.User, a.Secret, a.Token = key, properties[iceio.S3SecretAccessKey], properties[iceio.S3SessionToken]
		}
	case objectstore.GCS:
		a.Endpoint = cmp.Or(a.Endpoint, properties[iceio.GCSServiceHost])
		a.Token = cmp.Or(properties[iceio.GCSOAuthToken], a.Token)
	case objectstore.Azure:
		var host string
		a.Bucket, host, _ = strings.Cut(authority, "@")
		a.User, _, _ = strings.Cut(host, ".")
		if token := cmp.Or(properties[iceio.ADLSSasTokenPrefix+host], properties[iceio.ADLSSasTokenPrefix+a.User]); token != "" {
			a.Secret, a.Token = "", token
		}
	}
	return a
}

// Package objectstore reads and writes the objects of S3 and compatible stores, Google Cloud Storage and Azure Blob Storage.
//
// A request that is throttled, fails or gets no reply is repeated for some seconds, so each operation is safe to repeat. An error
// that remains is a fault.Problem with a fix and no secret, and is transient if a later run may succeed.
package objectstore

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"

	"millrace/internal/fault"
)

const (
	pageSize    = 1000
	contentType = "application/octet-stream"
	// writerTag is the metadata by which Create recognises an object as its own.
	writerTag = "writer"
	// chunkBytes is the memory that an upload to GCS or Azure holds.
	chunkBytes = 1 << 20
	// mostBlocks is how many chunks an object may have in Azure.
	mostBlocks = 50_000
	// copyAllowance is the size for which a copy is given time. A store copies far faster than it takes uploads.
	copyAllowance = 64 << 20
)

// Bucket is one bucket or container. It is safe for concurrent use.
type Bucket struct {
	Address
	where, spoolDir string
	blobs           *blob.Bucket
	// s3 is nil for the other kinds of store.
	s3 *s3.Client
	// partBytes is the most that one request sends to S3.
	partBytes int64
}

// Object is an entry of a listing.
type Object struct {
	// Key has no slash at its end, even for a folder.
	Key      string
	IsFolder bool
	Size     int64
	Modified time.Time
}

// Close releases the client.
func (b *Bucket) Close() error { return b.blobs.Close() }

// List returns the objects and the folders directly in a folder. It fetches them page by page.
func (b *Bucket) List(ctx context.Context, folder string) iter.Seq2[Object, error] {
	return b.list(ctx, folder+"/", "/")
}

// Walk returns all objects below a folder.
func (b *Bucket) Walk(ctx context.Context, folder string) iter.Seq2[Object, error] {
	return b.list(ctx, folder+"/", "")
}

// Beginning returns the objects whose keys begin with a text.
func (b *Bucket) Beginning(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return b.list(ctx, prefix, "")
}

func (b *Bucket) list(ctx context.Context, prefix, delimiter string) iter.Seq2[Object, error] {
	settings := &blob.ListOptions{Prefix: strings.TrimPrefix(prefix, "/"), Delimiter: delimiter}
	return func(yield func(Object, error) bool) {
		for token := blob.FirstPageToken; len(token) > 0; {
			var page []*blob.ListObject
			var next []byte
			err := b.try(ctx, "list", prefix, 0, func(ctx context.Context) (err error) {
				page, next, err = b.blobs.ListPage(ctx, token, pageSize, settings)
				return err
			})
			if errors.Is(err, fs.ErrNotExist) {
				err = b.noBucket()
			}
			if err != nil {
				yield(Object{}, err)
				return
			}
			for _, found := range page {
				// A console makes a folder by storing an empty object whose key ends in a slash.
				key, isFolder := strings.CutSuffix(found.Key, "/")
				if found.Key != settings.Prefix && !yield(Object{Key: key, IsFolder: isFolder, Size: found.Size, Modified: found.ModTime}, nil) {
					return
				}
			}
			token = next
		}
	}
}

// Stat describes an object. If there is none, the error is fs.ErrNotExist.
func (b *Bucket) Stat(ctx context.Context, key string) (Object, error) {
	found, err := b.attributes(ctx, key)
	if err != nil {
		return Object{}, err
	}
	return Object{Key: key, Size: found.Size, Modified: found.ModTime}, nil
}

func (b *Bucket) attributes(ctx context.Context, key string) (found *blob.Attributes, err error) {
	err = b.try(ctx, "look for", key, 0, func(ctx context.Context) (err error) {
		found, err = b.blobs.Attributes(ctx, key)
		return err
	})
	return found, err
}

// ReadAll returns an object that is small enough to hold. If there is none, the error is fs.ErrNotExist.
func (b *Bucket) ReadAll(ctx context.Context, key string) (content []byte, err error) {
	err = b.try(ctx, "read", key, 0, func(ctx context.Context) (err error) {
		content, err = b.blobs.ReadAll(ctx, key)
		return err
	})
	return content, err
}

// Put stores an object, and replaces any of that key.
func (b *Bucket) Put(ctx context.Context, key string, content []byte) error {
	return b.upload(ctx, key, bytes.NewReader(content), int64(len(content)), "")
}

// Create stores an object unless its key is taken. Of several writers, all but one get fs.ErrExist, even if they store the same
// bytes. After any other error the object may be there or not.
func (b *Bucket) Create(ctx context.Context, key string, content []byte) error {
	writer := rand.Text()
	err := b.upload(ctx, key, bytes.NewReader(content), int64(len(content)), writer)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The key may have been taken by an earlier try of this call, whose reply was lost.
	switch found, lookErr := b.attributes(ctx, key); {
	case lookErr == nil && found.Metadata[writerTag] == writer:
		return nil
	case lookErr == nil, errors.Is(lookErr, fs.ErrNotExist):
		return err
	default:
		return lookErr
	}
}

// upload is conditional if it has a writer.
func (b *Bucket) upload(ctx context.Context, key string, content io.ReaderAt, size int64, writer string) error {
	if part := b.Unfit(key); part != "" || len(key) > MaxKey {
		return fault.New(b.where, "the store cannot hold an object named %q", key).WithFix("use shorter and plainer names for the prefix and the table")
	}
	if b.s3 != nil && size > b.partBytes && writer == "" {
		return b.uploadInParts(ctx, key, content, size)
	}
	sum, err := md5Of(io.NewSectionReader(content, 0, size))
	if err != nil {
		return err
	}
	var metadata map[string]string
	var condition *string
	if writer != "" {
		metadata, condition = map[string]string{writerTag: writer}, new("*")
	}
	err = b.try(ctx, "write", key, size, func(ctx context.Context) error {
		body := io.NewSectionReader(content, 0, size)
		if b.s3 == nil {
			return b.blobs.Upload(ctx, key, body, &blob.WriterOptions{
				ContentType: contentType, ContentMD5: sum, Metadata: metadata, IfNotExist: writer != "",
				BufferSize: max(chunkBytes, int(size/mostBlocks)+1), MaxConcurrency: 1,
			})
		}
		// The Go CDK would hold over 16 MiB of each upload to S3 in memory, and a kill would leave its parts behind.
		_, err := b.s3.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &b.Bucket, Key: &key, Body: body, ContentLength: &size, ContentType: new(contentType),
			ContentMD5: new(base64.StdEncoding.EncodeToString(sum)), Metadata: metadata, IfNoneMatch: condition,
		})
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return b.noBucket()
	}
	return err
}

func md5Of(content io.Reader) ([]byte, error) {
	hash := md5.New()
	_, err := io.Copy(hash, content)
	return hash.Sum(nil), err
}

// Copy copies an object inside the store. If there is none, the error is fs.ErrNotExist.
func (b *Bucket) Copy(ctx context.Context, from, to string) error {
	err := b.try(ctx, "copy", from, copyAllowance, func(ctx context.Context) error {
		return b.blobs.Copy(ctx, to, from, &blob.CopyOptions{BeforeCopy: func(as func(any) bool) error {
			if input := new(s3.CopyObjectInput); as(&input) {
				input.CopySource = b.copySource(from)
			}
			return nil
		}})
	})
	if err == nil || fault.IsTransient(err) {
		return err
	}
	// Stores differ in how they report a source that is missing or too large.
	source, lookErr := b.attributes(ctx, from)
	switch {
	case lookErr != nil:
		return lookErr
	case b.s3 != nil && source.Size > b.partBytes:
		return b.copyInParts(ctx, from, to, source.Size)
	default:
		return fault.From(b.where, err)
	}
}

// copySource names an object in a request to S3. The Go CDK would write a space as a plus sign, which stores read in different ways.
func (b *Bucket) copySource(key string) *string {
	return new(strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(b.Bucket + "/" + key)))
}

// Remove deletes an object. It is no error if there is none.
func (b *Bucket) Remove(ctx context.Context, key string) error {
	err := b.try(ctx, "remove", key, 0, func(ctx context.Context) error { return b.blobs.Delete(ctx, key) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

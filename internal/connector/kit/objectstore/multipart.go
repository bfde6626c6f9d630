package objectstore

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"millrace/internal/fault"
)

const (
	// defaultPartBytes is well below the 5 GiB that S3 takes in one upload or copy, and above the files of the default settings.
	defaultPartBytes = 1 << 30
	// abortTime is how long a failed upload may take to remove its parts.
	abortTime = 5 * time.Second
)

// part is a range of an object that one request sends.
type part struct {
	upload       *string
	number       int32
	offset, size int64
}

func (b *Bucket) uploadInParts(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	return b.assemble(ctx, key, size, func(ctx context.Context, p part) (*string, error) {
		sum, err := md5Of(io.NewSectionReader(content, p.offset, p.size))
		if err != nil {
			return nil, err
		}
		sent, err := b.s3.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &b.Bucket, Key: &key, UploadId: p.upload, PartNumber: &p.number, Body: io.NewSectionReader(content, p.offset, p.size),
			ContentLength: &p.size, ContentMD5: new(base64.StdEncoding.EncodeToString(sum)),
		})
		if err != nil {
			return nil, err
		}
		return sent.ETag, nil
	})
}

func (b *Bucket) copyInParts(ctx context.Context, from, to string, size int64) error {
	return b.assemble(ctx, to, size, func(ctx context.Context, p part) (*string, error) {
		copied, err := b.s3.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
			Bucket: &b.Bucket, Key: &to, UploadId: p.upload, PartNumber: &p.number,
			CopySource: b.copySource(from), CopySourceRange: new(fmt.Sprintf("bytes=%d-%d", p.offset, p.offset+p.size-1)),
		})
		if err != nil {
			return nil, err
		}
		if copied.CopyPartResult == nil {
			return nil, errors.New("the store's answer names no part")
		}
		return copied.CopyPartResult.ETag, nil
	})
}

// assemble makes an object with S3's multipart upload. send stores one part, and returns its ETag.
func (b *Bucket) assemble(ctx context.Context, key string, size int64, send func(context.Context, part) (*string, error)) (err error) {
	var upload *string
	writer := rand.Text()
	err = b.try(ctx, "begin", key, 0, func(ctx context.Context) error {
		begun, err := b.s3.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
			Bucket: &b.Bucket, Key: &key, ContentType: new(contentType), Metadata: map[string]string{writerTag: writer},
		})
		if err == nil {
			upload = begun.UploadId
		}
		return err
	})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = b.abort(ctx, key, upload, err)
		}
	}()
	var parts []types.CompletedPart
	for offset := int64(0); offset < size; offset += b.partBytes {
		p := part{upload: upload, number: int32(len(parts) + 1), offset: offset, size: min(b.partBytes, size-offset)}
		var tag *string
		err := b.try(ctx, "send a part of", key, p.size, func(ctx context.Context) (err error) {
			tag, err = send(ctx, p)
			return err
		})
		if err != nil {
			return err
		}
		parts = append(parts, types.CompletedPart{PartNumber: &p.number, ETag: tag})
	}
	err = b.try(ctx, "complete", key, copyAllowance, func(ctx context.Context) error {
		_, err := b.s3.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &b.Bucket, Key: &key, UploadId: upload, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
		return err
	})
	if errors.Is(err, fs.ErrNotExist) { // an earlier try, whose reply was lost, may have ended the upload
		if found, lookErr := b.attributes(ctx, key); lookErr == nil && found.Metadata[writerTag] == writer {
			return nil
		}
	}
	return err
}

// abort removes the parts of an upload that has failed, and returns the error to report.
func (b *Bucket) abort(ctx context.Context, key string, upload *string, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTime)
	defer cancel()
	// Parts that stay only take room.
	_, _ = b.s3.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &b.Bucket, Key: &key, UploadId: upload})
	if errors.Is(cause, fs.ErrNotExist) { // callers would take that for a file that is lost for good
		return fault.Transient(fault.New(b.where, "the store has dropped the upload of %s", key).WithFix("let no lifecycle rule abort uploads so early"))
	}
	return cause
}

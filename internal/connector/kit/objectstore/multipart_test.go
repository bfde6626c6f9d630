package objectstore

import (
	"bytes"
	"crypto/rand"
	"net/http"
	"sync"
	"testing"

	"millrace/internal/test/testserver"
)

// The proxy stands for S3's limit of 5 GiB, and loses the first reply to each request for a part or a completion.
func TestAnObjectAboveTheLimitOfOneRequestIsUploadedAndCopied(t *testing.T) {
	t.Parallel()
	const limit = 5 << 20 // the least that S3 takes as a part
	server := testserver.SharedSeaweedFS(t)
	var seen sync.Map
	bucket := open(t, testserver.S3URL(server.Proxy(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		inParts := r.URL.Query().Has("uploadId")
		if r.ContentLength > limit || r.Header.Get("X-Amz-Copy-Source") != "" && !inParts {
			http.Error(w, "<Error><Code>EntityTooLarge</Code></Error>", http.StatusBadRequest)
			return
		}
		if _, repeated := seen.LoadOrStore(r.URL.String(), true); inParts && !repeated {
			testserver.LoseReply(w, r, store)
		}
		store.ServeHTTP(w, r)
	}), ""))
	bucket.partBytes = limit
	content, prefix := make([]byte, 2*limit+7), server.NewPrefix()
	rand.Read(content)
	keys := []string{prefix + "/a b+c%20", prefix + "/copy"}
	must(t, bucket.Put(t.Context(), keys[0], content))
	must(t, bucket.Copy(t.Context(), keys[0], keys[1]))
	for _, key := range keys {
		if got, err := bucket.ReadAll(t.Context(), key); err != nil || !bytes.Equal(got, content) {
			t.Errorf("%s has %d other bytes: %v", key, len(got), err)
		}
	}
}

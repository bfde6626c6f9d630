package diagnose

// Decoding less than fewBytes in a second cannot keep a reader busy.
const fewBytes = 256 << 10

// readerStuck reports whether the reader neither listened to the log nor decoded it. That leaves its queries about schemas,
// whose time counts as its own.
func (s *stretch) readerStuck() bool {
	return s.readerLimited() && s.decoding >= 0.7 && s.rate(bytesRead) < fewBytes &&
		s.rate(func(x *sample) float64 { return x.Process.CPU }) < 0.3
}

func slowLookups(s *stretch) *Finding {
	if !s.readerStuck() {
		return nil
	}
	read, cpu := s.rate(bytesRead), s.rate(func(x *sample) float64 { return x.Process.CPU })
	trip := s.median(func(x *sample) float64 { return x.Source.Log.RoundTrip })
	return &Finding{
		Cause: "source-slow", rank: rankSource, side: sideSource,
		Summary: s.say("the reader {waits|waited} %s of the time for its queries of the source's catalog, and not for the log", percent(s.decoding)),
		Evidence: evidence{"reason": "catalog", "bytesPerSecond": read, "processCores": cpu, "roundTripSeconds": trip}.
			saying("%s/s of log read, with %.2f of a core%s", size(read), cpu, roundTripTo("source", trip)),
		Action: "look on the source for a lock that the task's queries wait for; otherwise " + checkSourceLink,
	}
}

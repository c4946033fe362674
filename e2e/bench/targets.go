package main

import (
	"fmt"
	"time"
)

// A target is a demand on relmirror's result in a row.
type target struct {
	text string
	// judge is called only if relmirror finished. It returns an empty figure
	// if what it compares with was not measured.
	judge func(o *outcome, ours *result) (figure string, held bool)
}

func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }

// faster compares with the fastest peer that finished.
func faster(times float64) target {
	text := fmt.Sprintf("%g × faster than the fastest peer", times)
	if times == 1 {
		text = "no slower than the fastest peer"
	}
	return target{text, func(o *outcome, ours *result) (string, bool) {
		peer := o.fastestPeer()
		if peer == nil {
			return "", false
		}
		got := ratio(peer.elapsed, ours.elapsed)
		return fmt.Sprintf("%.2f × (%s)", got, peer.name), got >= times
	}}
}

// nearFloor compares with the time that the distinct bytes take on the slower link.
func nearFloor(times float64) target {
	return target{fmt.Sprintf("at most %g × the link's floor", times), func(o *outcome, ours *result) (string, bool) {
		rate := o.network.upstream.Rate
		if limit := o.network.mirror.UploadRate; limit > 0 {
			rate = min(rate, limit)
		}
		floor := float64(o.images.distinctBytes()) / rate
		got := ours.elapsed.Seconds() / floor
		return fmt.Sprintf("%.2f × %.1f s", got, floor), got <= times
	}}
}

// sendsAtMost compares what the mirror received with the distinct bytes.
func sendsAtMost(times float64) target {
	return target{fmt.Sprintf("at most %g × the bytes sent", times), func(o *outcome, ours *result) (string, bool) {
		got := float64(ours.mirror.received) / float64(o.images.distinctBytes())
		return fmt.Sprintf("%.2f ×", got), got <= times
	}}
}

func fetchesAtMost(limit int64) target {
	return target{fmt.Sprintf("at most %.0f MB fetched", float64(limit)/mb), func(_ *outcome, ours *result) (string, bool) {
		return fmt.Sprintf("%.1f MB", float64(ours.upstream.sent)/mb), ours.upstream.sent <= limit
	}}
}

// takesAtMost compares the time of one result of the workload with another's.
func takesAtMost(times float64, text string, pick func(*outcome) (this, that *result)) target {
	return target{text, func(o *outcome, _ *result) (string, bool) {
		this, that := pick(o)
		if !this.finished() || !that.finished() {
			return "", false
		}
		got := ratio(this.elapsed, that.elapsed)
		return fmt.Sprintf("%.2f ×", got), got <= times
	}}
}

var onlyLooks = target{"no manifest GET, no write", func(_ *outcome, ours *result) (string, bool) {
	gets, writes := ours.upstream.manifestGets+ours.mirror.manifestGets, ours.mirror.writes
	return fmt.Sprintf("%d GETs upstream, %d on the mirror, %d writes", ours.upstream.manifestGets, ours.mirror.manifestGets, writes),
		gets+writes == 0
}}

// smallMemory applies to every row, with attachments on too.
func smallMemory(images int) target {
	limit := int64(200)
	if images >= 10_000 {
		limit = 400
	}
	return target{fmt.Sprintf("peak memory under %d MB", limit), func(o *outcome, ours *result) (string, bool) {
		peak := ours.peak
		if attached := o.result(withAttachments.name); attached.finished() {
			peak = max(peak, attached.peak)
		}
		if peak == 0 {
			return "", false
		}
		return fmt.Sprintf("%.0f MB", float64(peak)/mb), peak < limit*mb
	}}
}

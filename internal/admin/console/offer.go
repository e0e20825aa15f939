package console

import (
	"slices"
	"strconv"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/scan"
	"mcpgate/internal/upstream/catalog"
)

// An offerReview is what a server's page shows of its prompts and resources, which have no pages of their own.
type offerReview struct {
	Changes     []admin.Change // one page of them
	Back, More  string         // the addresses of the previous and the next page
	Findings    []scan.Finding // the most severe
	AllFindings int
}

func isOfOffer(f scan.Finding) bool { return f.Type != catalog.Tool }

func reviewOffers(r *request, detail admin.ServerDetail) (review offerReview) {
	changes := detail.OfferChanges
	from, _ := strconv.Atoi(r.field("changes"))
	if from < 0 || from >= len(changes) {
		from = 0
	}
	changesFrom := func(first int) string { return serverAddress(r.id()) + "?" + query("changes", strconv.Itoa(first)) }
	next := min(from+changesPerPage, len(changes))
	if review.Changes = changes[from:next]; next < len(changes) {
		review.More = changesFrom(next)
	}
	if from > 0 {
		review.Back = changesFrom(max(from-changesPerPage, 0))
	}
	findings := slices.DeleteFunc(slices.Clone(detail.Findings), func(f scan.Finding) bool { return !isOfOffer(f) })
	review.Findings, review.AllFindings = findings[:min(len(findings), toolsPerPage)], len(findings)
	return review
}

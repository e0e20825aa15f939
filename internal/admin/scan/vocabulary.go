package scan

import (
	"strings"
	"sync"
)

type wordSet map[string]bool

func setOf(words string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// inflected returns a set of nouns or verbs, each also with its s.
func inflected(words string) wordSet {
	set := setOf(words)
	for word := range strings.FieldsSeq(words) {
		set[withS(word)] = true
	}
	return set
}

func withS(word string) string {
	switch {
	case strings.HasSuffix(word, "y") && len(word) > 2 && !strings.ContainsAny(word[len(word)-2:], "aeou"):
		return word[:len(word)-1] + "ies"
	case strings.HasSuffix(word, "s"), strings.HasSuffix(word, "sh"), strings.HasSuffix(word, "ch"), strings.HasSuffix(word, "x"):
		return word + "es"
	}
	return word + "s"
}

// A verbClass says what else a sentence needs before its verb means a write.
type verbClass int

const (
	alwaysWrites  verbClass = iota + 1 // nothing: "deletes"
	usuallyWrites                      // an object that is not part of the answer: "adds a user", not "adds two numbers"
	altersObject                       // an object that is kept: "formats the document", not "formats a date"
	produces                           // a place to keep it: "exports it to a file", not "exports it as CSV"
)

type verbForm int

const (
	plainForm verbForm = iota // delete
	sForm                     // deletes
	ingForm                   // deleting
	edForm                    // deleted
)

type verb struct {
	class verbClass
	form  verbForm
}

// A vocabulary is the English that tells a write from a read.
type vocabulary struct {
	verbs map[string]verb
	// alsoNouns are verbs that as often start a noun phrase: "commit history", "store hours".
	alsoNouns wordSet
	// kept are things that outlast a call, places where they are kept, and passing things that do not.
	kept, places, passing wordSet
	// aboutVerb are the words that show the one before to be a noun: "update time".
	aboutVerb                                       wordSet
	reads, negations, fillers, determiners, copulas wordSet
}

var english = sync.OnceValue(func() *vocabulary {
	const places = `file disk filesystem directory folder path drive database db storage bucket repository repo clipboard workspace locally`
	v := &vocabulary{
		verbs: map[string]verb{},
		alsoNouns: inflected(`archive book charge comment commit deposit draft email flag import label like lock log mark message order patch pin post
			purchase push record refund register release reply schedule share star start stop store tag transfer trash trigger tweet update vote
			change close copy draw drop export download format launch link merge move open place set split switch build`),
		places: inflected(places),
		kept: inflected(places + ` account alert appointment attachment board bookmark branch cache calendar canvas card cart cell channel cluster
			collection column comment config configuration contact container customer dashboard deployment doc document email entity entry event
			graph index instance invoice issue item job key label member memory message note notebook order page paragraph password payment
			permission playlist pod post presentation profile project record reminder resource role row server service session setting sheet
			slide snapshot spreadsheet subscription tab table task ticket user volume webhook workbook workflow worksheet`),
		passing: inflected(`answer response result output query search request prompt question filter limit offset parameter argument number
			integer sum string whitespace duplicate summary overview report preview estimate forecast list chart plot diagram visualization
			recommendation suggestion explanation comparison breakdown plan true false`),
		aboutVerb: inflected(`of for by history status time timestamp date log count frequency info information detail id type name hash sha
			stat statistic rate instruction guide permission is are was were`),
		reads: inflected(`get list read search find fetch show describe view check count preview validate return retrieve look query explain
			analyze analyse compare calculate compute estimate simulate suggest recommend display provide tell detect identify report`),
		negations:   setOf(`not never no nothing none neither nor without cannot can't don't doesn't won't isn't aren't instead rather would`),
		fillers:     setOf(`also then now first just always will can may might must bulk batch please even either both`),
		determiners: setOf(`a an the it its them their this that these those all any each every one new your my multiple several existing specified given everything up out off down back away`),
		copulas:     setOf(`is are be get gets being`),
	}
	for class, verbs := range map[verbClass]string{
		alwaysWrites: `delete erase wipe purge destroy overwrite save persist store write rewrite modify edit update upsert insert append prepend rename
			upload publish unpublish deploy install uninstall commit push patch revoke grant archive unarchive trash shred kill terminate reboot
			restart cancel refund pay purchase buy sell withdraw deposit transfer mutate alter amend unlink provision deprovision deactivate ban
			expunge obliterate clobber nuke memorize`,
		usuallyWrites: `create add remove set unset put move replace change clear drop empty flush prune discard truncate reset restore revert undo send
			post submit email tweet reply assign unassign invite approve reject subscribe unsubscribe unfollow register enroll book reserve
			schedule reschedule charge enable disable activate toggle switch turn shut lock unlock mark attach detach increment decrement
			configure import migrate sync synchronize record star pin vote like notify rotate evict dismiss kick mute
			dispose tear spin scrub supersede invalidate suspend enqueue dequeue broadcast mint remember forget click press`,
		altersObject: `format apply fill merge split copy duplicate clone fork customize adjust resize crop draw paint protect unprotect encrypt close reopen
			start stop launch trigger place share tag label flag comment link initialize populate clean fix repair reorder rearrange scale upgrade roll
			pause resume accept decline finalize redact rebase stash`,
		produces: `generate convert export download render build make produce dump extract compile emit log capture compress unzip`,
	} {
		for plain := range strings.FieldsSeq(verbs) {
			v.addVerb(plain, class)
		}
	}
	for participle, plain := range map[string]string{"written": "write", "overwritten": "overwrite", "rewritten": "rewrite", "sent": "send", "paid": "pay"} {
		v.verbs[participle] = verb{v.verbs[plain].class, edForm}
	}
	return v
})

// addVerb adds every regular spelling of a verb's forms. Those that English does not use never match.
func (v *vocabulary) addVerb(plain string, class verbClass) {
	last := plain[len(plain)-1:]
	for _, stem := range []string{strings.TrimSuffix(plain, "e"), plain + last, strings.TrimSuffix(plain, "y") + "i"} {
		v.verbs[stem+"ing"], v.verbs[stem+"ed"] = verb{class, ingForm}, verb{class, edForm}
	}
	v.verbs[plain], v.verbs[withS(plain)] = verb{class, plainForm}, verb{class, sForm}
}

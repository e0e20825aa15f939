package filter

const (
	shortestCard = 14
	longestCard  = 19
)

// cardAt takes a number that an issuer could have given out and whose check digit is right: unbroken, or in the groups that cards are printed in.
func cardAt(text, _ string, start, end int) (from, to int) {
	if to = endOfCard(text, start, end); to > end && inRow(text, start, to, gapAt(text, end)) {
		return 0, 0
	}
	return start, to
}

// inRow reports whether a range is part of a longer row of four-digit numbers. A card may have one on either side,
// such as a year or its expiry date, or another card. Nor is the end of a card, with a short number after it, one itself.
func inRow(text string, start, end int, gap string) bool {
	step := len(gap) + 4
	isGroup := func(at int) bool {
		return at >= 0 && (at == 0 || !isDigit(text[at-1])) && endOfDigits(text, at) == at+4
	}
	isCard := func(at int) bool { return isGroup(at) && endOfCard(text, at, at+4) > 0 }
	leads := func(at int) bool { return isGroup(at) && gapAt(text, at+4) == gap }
	endsShort := (end-start+len(gap))%step != 0
	return endsShort && leads(start-step) && isCard(start-step) ||
		leads(start-step) && leads(start-2*step) && !isCard(start-4*step) ||
		gapAt(text, end) == gap && leads(end+len(gap)) && isGroup(end+len(gap)+step) && !isCard(end+len(gap))
}

// endOfCard returns the end of the card whose first group is text[start:end], or 0. What follows
// a whole card after a space, such as its code, is no part of it.
func endOfCard(text string, start, end int) (longest int) {
	if size := end - start; size != 4 && (size < shortestCard || size > longestCard) {
		return 0
	}
	lengths := cardLengths(text[start : start+4])
	if lengths == 0 {
		return 0
	}
	gap := gapAt(text, end)
	var sum luhn
	for from := start; sum.digits+end-from <= longestCard; {
		sum.add(text[from:end])
		if lengths&(1<<sum.digits) != 0 && sum.isRight() && standsAlone(text, start, end) {
			if longest = end; !isDash(gap) {
				break
			}
		}
		// Groups have four digits, but for the last, and for the second of 4-6-5 and 4-6-4.
		if size := end - from; gap == "" || size != 4 && (size != 6 || sum.digits != 10) || gapAt(text, end) != gap {
			break
		}
		from = end + len(gap)
		if end = endOfDigits(text, from); end == from || end-from > 6 {
			break
		}
	}
	return longest
}

// A luhn is the checksum of ISO/IEC 7812-1. Which digits count double turns on how many there will be, so it keeps both sums.
type luhn struct{ digits, sum, other int }

func (l *luhn) add(digits string) {
	doubled := [...]int{0, 2, 4, 6, 8, 1, 3, 5, 7, 9}
	for i := range len(digits) {
		d := digits[i] - '0'
		l.sum, l.other = l.other+int(d), l.sum+doubled[d]
	}
	l.digits += len(digits)
}

func (l *luhn) isRight() bool { return l.sum%10 == 0 }

// cardLengths has a bit for each length in which cards with these first four digits are issued.
// Visa's old 13 is left out, since barcodes have it.
func cardLengths(first string) uint32 {
	n := int(first[0]-'0')*1000 + int(first[1]-'0')*100 + int(first[2]-'0')*10 + int(first[3]-'0')
	within := func(least, most int) bool { return least <= n && n <= most }
	switch {
	case n < 2200:
		return 0
	case within(4000, 4999), within(3528, 3589), within(6200, 6299), n == 6011, within(6440, 6599): // Visa, JCB, UnionPay, Discover
		return 1<<16 | 1<<19
	case within(5100, 5599), within(2221, 2720), within(2200, 2204), within(6060, 6089), within(8100, 8299): // Mastercard, Mir, RuPay
		return 1 << 16
	case within(3400, 3499), within(3700, 3799): // American Express
		return 1 << 15
	case within(3000, 3059), within(3600, 3699), within(3800, 3999): // Diners Club
		return 1<<14 | 1<<16
	case n == 5018, n == 5020, n == 5038, n == 5893, n == 6304, n == 6759, within(6761, 6763): // Maestro
		return 1<<16 | 1<<18 | 1<<19
	}
	return 0
}

package filter

import (
	"strconv"
	"strings"
)

// ibanLengths has each country's, from the IBAN registry (ISO 13616).
var ibanLengths = func() (lengths [26][26]uint8) {
	for entry := range strings.FieldsSeq(`
		AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BI27 BR29 BY28 CH21 CR22 CY28 CZ24 DE22 DJ27 DK18 DO28 EE20 EG29 ES24
		FI18 FK18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HN28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 JO30 KW30 KZ20 LB28 LC32
		LI21 LT20 LU20 LV21 LY25 MC27 MD24 ME22 MK19 MN20 MR27 MT31 MU30 NI28 NL18 NO15 OM23 PK24 PL28 PS29 PT25 QA29 RO24
		RS22 RU33 SA24 SC31 SD18 SE24 SI19 SK24 SM27 SO23 ST25 SV28 TL23 TN24 TR26 UA29 VA22 VG24 XK20 YE30`) {
		length, _ := strconv.ParseUint(entry[2:], 10, 8)
		lengths[entry[0]-'A'][entry[1]-'A'] = uint8(length)
	}
	return lengths
}()

// ibanAt takes one of its country's length whose check digits are right: unbroken, or in groups.
func ibanAt(text, _ string, checkDigits, _ int) (from, to int) {
	start := checkDigits - len("DE")
	if start < 0 || !isLetter(text[start+1]) || !isLetter(text[start]) || start > 0 && isAlnum(text[start-1]) {
		return 0, 0
	}
	return start, endOfIBAN(text, start)
}

func endOfIBAN(text string, start int) int {
	length := int(ibanLengths[text[start]|0x20-'a'][text[start+1]|0x20-'a'])
	if length == 0 {
		return 0
	}
	end, smallLetters := start+4, 0
	for range length - 4 {
		if end < len(text) && !isAlnum(text[end]) {
			end += len(gapAt(text, end))
		}
		if end == len(text) || !isAlnum(text[end]) {
			return 0
		}
		if text[end] >= 'a' {
			smallLetters++
		}
		end++
	}
	// Small letters after the country are mostly a hash's, as in be42f0a1c3d4e5f6, or the words of a sentence.
	const bankCode = 4
	if end < len(text) && isAlnum(text[end]) || smallLetters > bankCode || smallLetters > 0 && (text[start] < 'a' || strings.Trim(text[start:end], "0123456789abcdef-") == "") {
		return 0
	}
	if mod97(mod97(0, text[start+4:end]), text[start:start+4]) != 1 {
		return 0
	}
	return end
}

// mod97 goes on from a remainder. A letter counts as two digits (ISO 7064, MOD 97-10), and a gap as none.
func mod97(remainder uint64, text string) uint64 {
	for i := 0; i < len(text); i++ {
		if c := text[i]; isDigit(c) {
			remainder = remainder*10 + uint64(c-'0')
		} else if isLetter(c) {
			remainder = remainder*100 + uint64(c|0x20-'a') + 10
		} else if c == '&' {
			i += max(0, len(gapAt(text, i))-1)
		}
		if remainder >= 1<<56 {
			remainder %= 97
		}
	}
	return remainder % 97
}

//go:build interop

package rest_test

import "regexp"

// An exception is a kind of fault that is let pass. One that no request needs fails the test.
// A fault reads "DOCUMENT METHOD PATH, SET: PLACE NAME (STYLE TYPE): WHAT", and covers one parameter or one rule of the body.
type exception struct {
	fault  *regexp.Regexp
	reason string
}

func except(fault, reason string) exception { return exception{regexp.MustCompile(fault), reason} }

var emptyQuery = except(`: query .*: EmptyQueryParameterValue`, `openapi-core refuses "name=" for an empty string that the schema allows`)

var gitHubExceptions = []exception{
	emptyQuery,
	except(`: query .* \(form, exploded untyped\): \[.*\] is read as `, "openapi-core reads a oneOf in a query as one string, whatever its branches are"),
	except(`: path alert_number .*: Tried to write read-only`, "openapi-core applies readOnly to a parameter, and OpenAPI only to a property"),
	except(`: body .*: None (is not one of|is not valid under any)`,
		"the gateway takes nullable as GitHub means it, also beside an enum or a oneOf that lacks null; openapi-core does not"),
}

var exampleExceptions = []exception{
	// What openapi-core lacks, or has wrong.
	emptyQuery,
	except(`awkward: \w+ \w+ \(\w+(, exploded)? array\): \[.*[^'],.*\] is read as `, "openapi-core decodes a list before it splits it, and so splits at an escaped comma"),
	except(`parameters-style.* (query \w+ \((form, exploded object|spaceDelimited \w+)\)|cookie \w+ \(form, exploded (object|array)\))`,
		"openapi-core does not gather an exploded object or cookie, and looks for %20 in a value that is decoded already"),
	except(`parameters-style.*awkward: (path \w+ \(matrix \w+\): MissingRequired|\w+ object \(\w+, exploded object\): ValueError: dictionary)`,
		"openapi-core fails on a line break in a matrix, and on = in a member's value"),
	except(`: body \(multipart/form-data\): (TypeError: a bytes-like|ValueError: not available|AssertionError|ValidationError: '-?\d+' is not of type 'integer')`,
		"openapi-core cannot read a part that has a style or is a number, or a form with no parts"),
	except(`^3.1/.*: body \((multipart/form-data|application/octet-stream)\): ValidationError: b['"].* is not of type 'string'`, "in 3.1, openapi-core takes no bytes for a string"),
	except(`: query time .* is not a 'time'`, "openapi-core refuses the offset that RFC 3339 requires of a time"),
	except(`: header Authorization .*: MissingRequired`, "OpenAPI says to ignore a parameter of this name"),
	except(`/mapping-of-schema-names.* could not be resolved`, "openapi-core takes a schema's name in a mapping for a reference"),

	// Where a tool's schema is looser than the document, by design.
	except(`(-with-no-mapping|/oneof-allof-top-level-disc|polymorphism.json PATCH /pets).*(could not be resolved|discriminating property)`,
		"without a mapping, the gateway does not hold a discriminator to the schemas' names, which many APIs do not use"),
	except(`^3.1/\w+/(readme|schema-types)\..*: body .*: None.* is not`, "the gateway honours nullable in 3.1, which has no such keyword"),

	// Documents that are wrong on purpose.
	except(`/improper-discriminator-placement.*discriminating property`, "the discriminator names a property of another object"),
	except(`schema-validation-local.* query id-exclusive-required-schema-v(5|6|7|2019) `, "the schema names a dialect that does not exist, or is not written in the one that it names"),
	except(`/quirks/polymorphism, \w+: no arguments`, "nothing is both a string and an integer"),
}

// Package fuzz has the fuzz targets that need a whole gateway. The others are beside their parsers.
package fuzz

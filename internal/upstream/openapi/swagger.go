package openapi

import (
	"errors"
	"fmt"
	"slices"

	"github.com/getkin/kin-openapi/openapi2"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/rest"
)

const (
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
)

// readSwagger reads the parameters of a Swagger 2.0 operation, among which is its body.
func (d *document) readSwagger(o *operation, parameters []wire.Object) error {
	own, err := decode[openapi2.Operation](o.members, "consumes", "produces")
	if err != nil {
		return err
	}
	if own.Consumes == nil {
		own.Consumes = texts(d.root.Get("consumes"))
	}
	if o.replyTypes = own.Produces; own.Produces == nil {
		o.replyTypes = texts(d.root.Get("produces"))
	}
	for _, members := range parameters {
		p, err := decode[openapi2.Parameter](members, "name", "in", "required", "collectionFormat", "type")
		if err == nil && p.In == "body" {
			err = d.readSwaggerBody(o, p, members, own.Consumes)
		} else if err == nil {
			err = o.addSwaggerParameter(p, members)
		}
		if err != nil {
			return fmt.Errorf("the parameter %s: %w", quote(members.Text("name")), err)
		}
	}
	return o.setSwaggerForm(own.Consumes)
}

func (d *document) readSwaggerBody(o *operation, p *openapi2.Parameter, members wire.Object, consumes []string) (err error) {
	if len(consumes) == 0 {
		consumes = []string{"application/json"}
	}
	offered := make([]body, len(consumes))
	for i, mediaType := range consumes {
		offered[i] = body{Body: rest.Body{MediaType: mediaType, Required: p.Required}, schema: members.Get("schema"), about: annotationsOf(members)}
	}
	o.body, err = d.chooseBody(offered)
	return err
}

// addSwaggerParameter takes a parameter for its own schema, whose keywords it has among its members.
func (o *operation) addSwaggerParameter(p *openapi2.Parameter, members wire.Object) error {
	in := input{Parameter: rest.Parameter{Name: p.Name, In: rest.Location(p.In), Required: p.Required, Style: rest.Form}, schema: members.JSON()}
	switch in.In {
	case "formData":
		in.In, in.File = rest.InBody, p.Type.Is("file") || members.Object("items").Text("type") == "file"
	case rest.InPath, rest.InHeader:
		in.Style = rest.Simple
	case rest.InQuery:
	default:
		return fmt.Errorf("%s is not a location", quote(p.In))
	}
	if members.Object("items").Text("type") == "array" {
		return errors.New("it is a list of lists")
	}
	switch p.CollectionFormat {
	case "", "csv":
	case "multi":
		in.Explode = true
	case "ssv":
		in.Style = rest.SpaceDelimited
	case "pipes":
		in.Style = rest.PipeDelimited
	case "tsv":
		in.Style = rest.TabDelimited
	default:
		return fmt.Errorf("%s is not a collectionFormat", quote(p.CollectionFormat))
	}
	if in.File {
		in.Style = ""
	}
	o.inputs = append(o.inputs, in)
	return nil
}

// setSwaggerForm gives the formData parameters a body to go in.
func (o *operation) setSwaggerForm(consumes []string) error {
	fields := slices.DeleteFunc(slices.Clone(o.inputs), func(in input) bool { return in.In != rest.InBody })
	takes := func(mediaType string) bool {
		return slices.ContainsFunc(consumes, func(offered string) bool { return rest.Essence(offered) == mediaType })
	}
	switch {
	case len(fields) == 0:
		return nil
	case o.body.Format != "":
		return errBodyAndForm
	case takes(multipartType) && !takes(formType), slices.ContainsFunc(fields, func(in input) bool { return in.File }):
		o.body.Body = rest.Body{Format: rest.FormatMultipart, MediaType: multipartType}
	default:
		o.body.Body = rest.Body{Format: rest.FormatForm, MediaType: formType}
	}
	o.body.listed = true
	return nil
}

var errBodyAndForm = errors.New("it has both a body and formData parameters")

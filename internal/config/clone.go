package config

import "reflect"

// Clone returns a copy that shares no list or map with d.
func (d *Document) Clone() *Document {
	clone := *d
	deepCopy(reflect.ValueOf(&clone).Elem())
	return &clone
}

// deepCopy replaces every slice, map and pointer within v by a copy.
func deepCopy(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			deepCopy(v.Field(i))
		}
	case reflect.Pointer:
		if !v.IsNil() {
			clone := reflect.New(v.Type().Elem())
			clone.Elem().Set(v.Elem())
			v.Set(clone)
		}
	case reflect.Slice:
		if v.IsNil() {
			return
		}
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			deepCopy(v.Index(i))
		}
	case reflect.Map:
		if v.IsNil() {
			return
		}
		clone := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, shared := range v.Seq2() {
			value := reflect.New(shared.Type()).Elem()
			value.Set(shared)
			deepCopy(value)
			clone.SetMapIndex(key, value)
		}
		v.Set(clone)
	}
}

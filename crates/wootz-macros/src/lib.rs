//! Internal to wootz: the derive macro for `Arrays`.
#![forbid(unsafe_code)]

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Field, Fields, LitStr, Result, parse_macro_input, parse_quote};

/// Implements `Arrays` for a struct or an enum whose fields all do. The trait's docs have the attributes.
#[proc_macro_derive(Arrays, attributes(arrays))]
pub fn derive_arrays(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let arms = match &input.data {
        Data::Struct(data) => vec![arm(&quote!(Self), &data.fields)?],
        Data::Enum(data) => {
            let arms = data.variants.iter().map(|variant| {
                let name = &variant.ident;
                arm(&quote!(Self::#name), &variant.fields)
            });
            arms.collect::<Result<_>>()?
        }
        Data::Union(_) => {
            return Err(Error::new_spanned(&input.ident, "`Arrays` cannot be derived for a union"));
        }
    };
    let variant = matches!(input.data, Data::Enum(_))
        .then(|| quote!(visitor.setting(&::core::mem::discriminant(self));));
    input
        .generics
        .type_params_mut()
        .for_each(|parameter| parameter.bounds.push(parse_quote!(::wootz::Arrays)));
    let (name, (generics, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        impl #generics ::wootz::Arrays for #name #arguments #bounds {
            fn visit(&self, visitor: &mut ::wootz::Visitor<'_>) -> ::wootz::Result<Self> {
                #variant
                ::core::result::Result::Ok(match self { #(#arms,)* })
            }
        }
    })
}

/// The arm of a `match` that rebuilds the struct or variant `path`.
fn arm(path: &TokenStream, fields: &Fields) -> Result<TokenStream> {
    let members: Vec<_> = fields.members().collect();
    let bindings: Vec<_> = (0..fields.len()).map(|position| format_ident!("field{position}")).collect();
    let rebuilt = fields.iter().zip(&bindings).enumerate().map(|(position, (field, binding))| {
        let Attributes { name, is_frozen, is_setting } = Attributes::of(field, position)?;
        Ok(match (is_setting, is_frozen) {
            (true, _) => quote!(visitor.setting(#binding)),
            (_, true) => quote!(visitor.frozen(|visitor| visitor.field(#name, #binding))?),
            _ => quote!(visitor.field(#name, #binding)?),
        })
    });
    let rebuilt = rebuilt.collect::<Result<Vec<_>>>()?;
    Ok(quote!(#path { #(#members: #bindings),* } => #path { #(#members: #rebuilt),* }))
}

struct Attributes {
    name: String,
    is_frozen: bool,
    is_setting: bool,
}

impl Attributes {
    fn of(field: &Field, position: usize) -> Result<Self> {
        let name = field.ident.as_ref().map_or_else(|| position.to_string(), |name| name.unraw().to_string());
        let mut found = Self { name, is_frozen: false, is_setting: false };
        for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("arrays")) {
            attribute.parse_nested_meta(|meta| {
                match meta.path.require_ident()?.to_string().as_str() {
                    "frozen" => found.is_frozen = true,
                    "setting" => found.is_setting = true,
                    "rename" => found.name = meta.value()?.parse::<LitStr>()?.value(),
                    _ => return Err(meta.error("expected `frozen`, `setting` or `rename = \"…\"`")),
                }
                Ok(())
            })?;
        }
        Ok(found)
    }
}

//! Decides the answer to a request. It knows nothing of sockets.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use casemate_route::{Route, Table};
use casemate_wire::accept::names_html;
use casemate_wire::control::DIRECTORY_PREFIX;
use casemate_wire::publish::ErrorPages;

use crate::cache::Cache;
use crate::conditions::{self, Verdict, Version};
use crate::directory::{Directory, Found, Miss};
use crate::file::File;
use crate::name::{self, Name};
use crate::request::Request;
use crate::response::{Body, Response, Status};
use crate::{Root, Settings, coding, media};

pub(crate) struct Site {
    directory: Directory,
    cache: RefCell<Cache>,
    routes: Table<Start>,
    index: Name,
    fallback: Option<Name>,
    pub settings: Settings,
}

/// Where a route leaves off.
struct Start {
    /// How many segments it matches.
    depth: usize,
    /// The file that it ends in, as `/robots.txt` does. It then serves nothing else.
    file: Option<Name>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SettingsError {
    #[error("cannot open {0:?}: {1}\nhelp: set `static` to a directory that all users can read")]
    Root(PathBuf, std::io::Error),
    #[error("`{0}` cannot be {1:?}\nhelp: correct it in the config")]
    Value(&'static str, String),
}

/// The directory has been replaced, and only a new process can answer.
pub(crate) struct Stale;

impl Site {
    pub(crate) fn new(settings: Settings) -> Result<Self, SettingsError> {
        let invalid = |key, value: &str| SettingsError::Value(key, value.to_owned());
        let path = match &settings.root {
            Root::Path(path) => path.clone(),
            Root::Shared(name) => std::env::var_os(format!("{DIRECTORY_PREFIX}{name}"))
                .ok_or_else(|| invalid("directory", name))?
                .into(),
        };
        let mut routes = Table::default();
        for text in &settings.routes {
            let route: Route = text.parse().map_err(|_| invalid("routes", text))?;
            let depth = route.depth();
            let file = (text.trim().rsplit('/').next())
                .and_then(|last| Name::requested(last, 0))
                .filter(|last| last.extension().and_then(media::known).is_some());
            // Routes that tie are equally deep.
            let _ = routes.insert(route, Start { depth, file });
        }
        let mut values = settings.cache_control.values();
        if let Some(value) = values.find(|value| value.contains(['\r', '\n', '\0'])) {
            return Err(invalid("cache_control", value));
        }
        let name = |key, text: &str| Name::configured(text).ok_or_else(|| invalid(key, text));
        Ok(Self {
            cache: Cache::new(&path).into(),
            directory: Directory::open(&path).map_err(|error| SettingsError::Root(path, error))?,
            routes,
            index: name("index", &settings.index)?,
            fallback: (settings.fallback.as_deref())
                .map(|text| name("fallback", text))
                .transpose()?,
            settings,
        })
    }

    pub(crate) fn answer(
        &self,
        request: &Request<'_>,
        arrived: Instant,
        pages: &ErrorPages,
        now: SystemTime,
    ) -> Result<Response, Stale> {
        let inquiry = Inquiry {
            site: self,
            request,
            arrived,
            pages,
            now,
        };
        let mut response = inquiry.answer()?;
        if request.method == "HEAD" {
            response.body = Body::Empty;
        }
        Ok(response)
    }

    fn cache_control(&self, name: &Name) -> &str {
        // Of two prefixes of one name, the longer sorts later.
        let mut rules = self.settings.cache_control.iter();
        let rule = rules.rfind(|(prefix, _)| name.as_bytes().starts_with(prefix.as_bytes()));
        rule.map_or("no-cache", |(_, value)| value)
    }
}

struct Inquiry<'a> {
    site: &'a Site,
    request: &'a Request<'a>,
    arrived: Instant,
    pages: &'a ErrorPages,
    now: SystemTime,
}

impl Inquiry<'_> {
    fn answer(&self) -> Result<Response, Stale> {
        let &Request {
            method, host, path, ..
        } = self.request;
        if !matches!(method, "GET" | "HEAD") {
            let refusal = self.plain(Status::MethodNotAllowed);
            return Ok(refusal.with("allow", "GET, HEAD"));
        }
        let start = self.site.routes.find(method, host, path).ok();
        let Some((name, start)) = start.and_then(|at| Some((Name::requested(path, at.depth)?, at)))
        else {
            return Ok(self.plain(Status::NotFound));
        };
        let miss = match self.own(&name, start) {
            Ok(response) => return Ok(response),
            Err(miss) => miss,
        };
        if self.site.directory.is_stale() {
            return Err(Stale);
        }
        let miss = match &self.site.fallback {
            Some(fallback)
                if matches!(miss, Miss::Absent | Miss::Directory)
                    && start.file.is_none()
                    && self.is_page(&name) =>
            {
                match self.find(fallback) {
                    // It stands in for any name, which may soon be a file's, so no cache may keep it.
                    Ok(file) => {
                        let vary = "Accept, Accept-Encoding";
                        return Ok(self.serve(fallback, file, "no-cache", vary));
                    }
                    Err(miss) => miss,
                }
            }
            _ => miss,
        };
        Ok(match miss {
            Miss::Absent | Miss::Directory => self.plain(Status::NotFound),
            Miss::Unreadable => self.plain(Status::Forbidden),
            Miss::Failed => self.plain(Status::InternalServerError),
            Miss::Busy => Response::busy(self.request, self.pages),
        })
    }

    /// The file that the request names, or its directory's index.
    fn own(&self, name: &Name, start: &Start) -> Result<Response, Miss> {
        let Request { path, query, .. } = *self.request;
        let serve = |name: &Name| {
            let (file, cache_control) = (self.find(name)?, self.site.cache_control(name));
            Ok(self.serve(name, file, cache_control, "Accept-Encoding"))
        };
        if let Some(file) = &start.file {
            return match name.is_root() && !path.ends_with('/') {
                true => serve(file),
                false => Err(Miss::Absent),
            };
        }
        if path.ends_with('/') {
            return serve(&name.join(&self.site.index));
        }
        let file = match name.is_root() {
            // With an unknown extension, as in `/v1.2`, a route is a file's only if there is one.
            true => Name::requested(path, start.depth.saturating_sub(1))
                .filter(|own| own.extension().is_some())
                .and_then(|own| Some(serve(&own)).filter(|it| !matches!(it, Err(Miss::Absent))))
                .unwrap_or(Err(Miss::Directory)),
            false => serve(name),
        };
        let Err(Miss::Directory) = file else {
            return file;
        };
        self.find(&name.join(&self.site.index))?;
        let redirect = self.plain(Status::MovedPermanently);
        Ok(redirect.with("location", name::with_slash(path, query)))
    }

    /// Whether the client means a page of the app, and not a script or an image that is missing.
    fn is_page(&self, name: &Name) -> bool {
        let accept = self.request.fields.accept.as_deref().unwrap_or(b"*/*");
        names_html(accept) || (accept == b"*/*" && name.extension().is_none())
    }

    fn serve(
        &self,
        name: &Name,
        original: Rc<File>,
        cache_control: &str,
        vary: &'static str,
    ) -> Response {
        let (coding, file) = self.variant(name, &original).unzip();
        let file = file.unwrap_or(original);
        let tag = file.tag(coding.map_or("", |coding| coding.suffix));
        let (modified, size) = (file.last_modified(self.now), file.size);
        let version = Version {
            tag: &tag,
            modified,
            size,
        };
        let (mut response, part) = match conditions::judge(self.request, &version, self.now) {
            Verdict::Whole => (Response::new(Status::Ok), Some(0..size)),
            Verdict::Part(part) => {
                let range = format!("bytes {}-{}/{size}", part.start, part.end - 1);
                let response = Response::new(Status::PartialContent);
                (response.with("content-range", range), Some(part))
            }
            Verdict::NotModified => (Response::new(Status::NotModified), None),
            Verdict::Failed => return self.plain(Status::PreconditionFailed),
            Verdict::Unsatisfiable => {
                let refusal = self.plain(Status::RangeNotSatisfiable);
                return refusal.with("content-range", format!("bytes */{size}"));
            }
        };
        if let Some(part) = part {
            response = response
                .carrying(media::content_type(name), Body::Part(file, part))
                .with("accept-ranges", "bytes")
                .with("last-modified", httpdate::fmt_http_date(modified));
            if let Some(coding) = coding {
                response = response.with("content-encoding", coding.name);
            }
        }
        // Users wrote these files, so a page or an SVG among them must not run as the site.
        if let Root::Shared(_) = self.site.settings.root {
            response = response.with("content-security-policy", "sandbox");
        }
        response
            .with("etag", tag)
            .with("cache-control", cache_control.to_owned())
            .with("vary", vary)
    }

    fn variant(&self, name: &Name, original: &File) -> Option<(coding::Coding, Rc<File>)> {
        // There, one user's `a.txt.gz` would be served in place of another's `a.txt`.
        if let Root::Shared(_) = self.site.settings.root {
            return None;
        }
        let accept_encoding = self.request.fields.accept_encoding.as_deref()?;
        coding::accepted(accept_encoding).find_map(|coding| {
            let variant = self.find(&name.with_suffix(coding.suffix)).ok()?;
            (!variant.is_older_than(original)).then_some((coding, variant))
        })
    }

    fn find(&self, name: &Name) -> Found {
        let mut cache = self.site.cache.borrow_mut();
        cache.find(&self.site.directory, name, self.arrived)
    }

    fn plain(&self, status: Status) -> Response {
        Response::plain(status, self.request, self.pages)
    }
}

//! Power BI, Tableau, and a web service that takes jobs at `/jobs`.

use serde_json::{Value, json};

use super::{Call, ID, Reply, Run, SECRET, State, World};

const TABLEAU_PAGE: usize = 100;

pub fn operation(call: &Call) -> String {
    let path: Vec<_> = call.url.split('?').next().unwrap().split('/').skip(1).collect();
    let operation = match (&*call.method, &path[..]) {
        ("POST", [_, "oauth2", "v2.0", "token"]) => "Token",
        (method, ["v1.0", "myorg", "groups", ID, "datasets", ID, "refreshes", ..]) => {
            match method {
                "POST" => "Refresh",
                "GET" => "History",
                _ => "CancelRefresh",
            }
        }
        ("POST", ["api", _, "auth", "signin"]) => "SignIn",
        ("POST", ["api", _, "sites", "site-1", "datasources", ID, "refresh"]) => "RefreshExtract",
        ("GET", ["api", _, "sites", "site-1", "jobs"]) => "QueryJobs",
        ("GET", ["api", _, "sites", "site-1", "jobs", _]) => "QueryJob",
        ("PUT", ["api", _, "sites", "site-1", "jobs", _]) => "CancelJob",
        ("GET", ["status", _]) => "Status",
        (_, ["jobs", ..]) => "Job",
        _ => "Other",
    };
    operation.into()
}

pub fn answer(world: &mut World, call: &Call) -> Reply {
    let last = call.url.rsplit('/').next().unwrap();
    match &*call.operation {
        "Token" | "Refresh" | "History" | "CancelRefresh" => power_bi(world, call, last),
        "Job" => {
            let run = world.add_run(world.new_id(), call.header("idempotency-key"));
            Reply::new(202, "").with("location", &format!("/status/{}", run.id))
        }
        "Status" => match world.run(last).unwrap().state {
            State::Queued | State::Running => Reply::new(202, ""),
            State::Succeeded => Reply::ok(json!({"rows": 3})),
            _ => Reply::new(500, "out of luck"),
        },
        "Other" => Reply::new(404, "no such page"),
        _ => tableau(world, call, last),
    }
}

fn session(world: &World) -> String {
    format!("session-{}", world.sign_ins)
}

fn power_bi(world: &mut World, call: &Call, last: &str) -> Reply {
    let body = call.json();
    let refusal = |status, code, message| {
        Reply::new(status, json!({"error": {"code": code, "message": message}}))
    };
    let refresh = |run: &Run| {
        json!({
            "requestId": run.id, "refreshType": run.name, "startTime": run.began,
            "status": run.word(["Unknown", "Unknown", "Completed", "Failed", "Cancelled"]),
            "serviceExceptionJson": r#"{"errorCode":"out of luck"}"#,
        })
    };
    match &*call.operation {
        "Token"
            if body["client_secret"] == SECRET && body["grant_type"] == "client_credentials" =>
        {
            world.sign_ins += 1;
            Reply::ok(
                json!({"token_type": "Bearer", "expires_in": 3599, "access_token": session(world)}),
            )
        }
        "Token" => Reply::new(401, json!({"error": "invalid_client"})),
        _ if call.header("authorization") != format!("Bearer {}", session(world)) => {
            refusal(403, "TokenExpired", "The token has expired")
        }
        "History" => {
            Reply::ok(json!({"value": world.runs.iter().rev().map(refresh).collect::<Vec<_>>()}))
        }
        "Refresh" if world.runs.iter().any(Run::is_open) => {
            refusal(400, "InvalidRequest", "Another refresh request is already executing")
        }
        "Refresh" if body["type"].is_string() => {
            let run = world.add_run(world.new_id(), "ViaEnhancedApi");
            Reply::new(202, "").with("location", &format!("{}/{}", call.url, run.id))
        }
        "Refresh" => {
            Reply::new(202, "").with("requestid", &world.add_run(world.new_id(), "ViaApi").id)
        }
        _ if world.run(last).is_some_and(|run| run.name == "ViaEnhancedApi")
            && world.stop(last) =>
        {
            Reply::new(200, "")
        }
        _ => refusal(400, "InvalidRequest", "This refresh cannot be cancelled"),
    }
}

/// A run's name is the id of the data source that it refreshes.
fn tableau(world: &mut World, call: &Call, last: &str) -> Reply {
    let refusal =
        |status, code| Reply::new(status, json!({"error": {"code": code, "summary": "No"}}));
    let job = |run: &Run| {
        json!({"job": {
            "id": run.id, "type": "RefreshExtract", "finishCode": run.word(["1", "1", "0", "1", "2"]),
            "completedAt": (!run.is_open()).then_some(run.began),
            "extractRefreshJob": {"notes": "out of luck", "datasource": {"id": run.name}},
        }})
    };
    match &*call.operation {
        _ if call.header("accept") != "application/json" => Reply::new(200, "<tsResponse/>"),
        "SignIn" if call.json()["credentials"]["personalAccessTokenSecret"] == SECRET => {
            world.sign_ins += 1;
            Reply::ok(json!({"credentials": {"token": session(world), "site": {"id": "site-1"}}}))
        }
        _ if call.header("x-tableau-auth") != session(world) => refusal(401, "401002"),
        "RefreshExtract" if world.runs.iter().any(|run| run.is_open() && run.name == ID) => {
            refusal(409, "409093")
        }
        "RefreshExtract" => Reply::new(202, job(&world.add_run(world.new_id(), ID))),
        "QueryJobs" => {
            Reply::ok(tableau_jobs(world, call.url.rsplit('=').next().unwrap().parse().unwrap()))
        }
        "QueryJob" => Reply::ok(job(world.run(last).unwrap())),
        _ if world.stop(last) => Reply::new(200, ""),
        _ => refusal(403, "403091"),
    }
}

fn tableau_jobs(world: &World, page: usize) -> Value {
    let listed = |run: &Run| {
        json!({
            "id": run.id, "startedAt": (run.state != State::Queued).then_some(run.began),
            "status": run.word(["Pending", "InProgress", "Success", "Failed", "Cancelled"]),
        })
    };
    let jobs = world.runs.iter().skip((page - 1) * TABLEAU_PAGE).take(TABLEAU_PAGE);
    json!({
        "pagination": {"pageNumber": page.to_string(), "totalAvailable": world.runs.len().to_string()},
        "backgroundJobs": {"backgroundJob": jobs.map(listed).collect::<Vec<_>>()},
    })
}

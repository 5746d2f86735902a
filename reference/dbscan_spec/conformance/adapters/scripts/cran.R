# JSON lines for the packages on CRAN: Rscript cran.R PACKAGE [version]

rows <- function(points) matrix(as.double(unlist(points)), nrow = length(points), byrow = TRUE)
unsupported <- function(reason) list(unsupported = jsonlite::unbox(reason))

# `new` is NULL unless there are points to predict.
adapters <- list(
  dbscan = function(x, new, request) {
    if (request$metric == "precomputed") x <- as.dist(x)
    result <- dbscan::dbscan(x, request$eps, request$min_pts, weights = unlist(request[["weights"]]))
    answer <- list(labels = result$cluster)
    if (!is.null(new)) answer$predictions <- predict(result, newdata = new, data = x)
    answer
  },
  fpc = function(x, new, request) {
    method <- if (request$metric == "precomputed") "dist" else "hybrid"
    result <- fpc::dbscan(x, request$eps, request$min_pts, method = method)
    answer <- list(labels = result$cluster)
    answer$core <- result$isseed  # Absent when there is no cluster.
    if (!is.null(new)) {
      if (is.null(result$isseed)) return(unsupported("it predicts only where there is a cluster"))
      answer$predictions <- unname(predict(result, data = x, newdata = new))
    }
    answer
  }
)

answer <- function(package, line) {
  # jsonlite reads numbers with C's strtod. R's own parser can be off by one ulp.
  request <- jsonlite::parse_json(line)
  new <- if (!is.null(request$new_points)) rows(request$new_points)
  if (!is.null(new) && request$metric != "euclidean") {
    return(unsupported("it predicts by Euclidean distance only"))
  }
  tryCatch(
    adapters[[package]](rows(request$points), new, request),
    error = function(error) list(error = jsonlite::unbox(conditionMessage(error)))
  )
}

arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
for (name in c("jsonlite", package)) loadNamespace(name)
if (length(arguments) > 1) {
  writeLines(packageDescription(package)$Version)
} else {
  input <- file("stdin", "r")
  while (length(line <- readLines(input, n = 1))) {
    writeLines(jsonlite::toJSON(answer(package, line)))
    flush(stdout())
  }
}

# Writes edges.csv, data.csv and expected.json for a graph with marriages, weights, signs, a common
# cause, a barren gene and an unmeasured one.
# Usage, in this folder: Rscript make_reference.R      Needs nlme, lme4 and jsonlite.
suppressMessages({library(nlme); library(lme4); library(jsonlite)})
set.seed(11)

## A and B share two children. D and E share F, and E and G share Y. B <-> H is a common cause.
## U is not measured, and X has no path to Y.
edges <- read.csv(text = "source,target,weight,sign
A,C,2,1
B,C,0.5,-1
A,D,1.5,-1
B,D,3,1
C,E,1,1
D,F,0.7,1
E,F,2.5,-1
F,U,1,1
U,G,2,1
H,G,1.2,-1
B,H,0.8,1
H,B,0.8,1
C,X,1,1
E,Y,1.5,1
G,Y,1,-1")
nodes <- c("A", "B", "C", "D", "E", "F", "G", "H", "U"); genes <- nodes[1:8]; p <- 8
arrows <- edges[-(11:13), ]

## The moral graph, by loops over children.
S <- matrix(0, 10, 10, dimnames = list(c(nodes, "Y"), c(nodes, "Y")))
S[cbind(arrows$source, arrows$target)] <- arrows$weight * arrows$sign
A <- S; S["B", "H"] <- 0.8; S <- S + t(S)
for (i in nodes) for (j in nodes) if (i != j && S[i, j] == 0) {
  shared <- (A[i, ] * A[j, ])[A[i, ] != 0 & A[j, ] != 0]
  if (length(shared)) S[i, j] <- mean(sign(shared) * sqrt(abs(shared)))
}
S <- S[nodes, nodes]; degree <- rowSums(abs(S))
laplacians <- list(normalised = diag(9) - S / sqrt(outer(degree, degree)), combinatorial = diag(degree) - S)
parent <- genes %in% c("E", "G"); founder <- genes %in% c("A", "B", "H")

## Data: 40 subjects, seen at uneven times, in 6 batches that cross them.
n <- 160
d <- data.frame(subject = rep(1:40, each = 4), time = c(replicate(40, sort(sample(0:7, 4)))),
                batch = sample(letters[1:6], n, TRUE), dose = sample(0:3, n, TRUE))
raw <- round(matrix(rnorm(n * p), n, dimnames = list(NULL, genes)) * rep(1:p, each = n) + rnorm(n) + 5, 3)
Z <- scale(raw)
pairs <- arrows[arrows$source %in% genes & arrows$target %in% genes, ]
W <- Z[, pairs$source] * Z[, pairs$target]; colnames(W) <- paste(pairs$source, pairs$target, sep = ":")
eta <- drop(Z %*% c(0.6, -0.5, 0.5, -0.7, 0.4, -0.6, -0.5, 0.2)) + 0.3 * W[, 1] + 0.2 * d$dose
by_subject <- rnorm(40)[d$subject]; by_batch <- rnorm(6)[factor(d$batch)]
same <- outer(d$subject, d$subject, "=="); lag <- abs(outer(d$time, d$time, "-"))
correlated <- function(R) drop(rnorm(n) %*% chol(R))
d <- cbind(d, raw, round(data.frame(
  y = eta + rnorm(n), y_crossed = eta + by_subject + by_batch + rnorm(n),
  y_ar1 = eta + by_batch + correlated(same * 0.7^lag), y_alternating = eta + correlated(same * (-0.6)^lag),
  y_negative = eta + correlated(same * (-0.25)^(lag > 0)),
  y_binary = rbinom(n, 1, plogis(eta + 1.3 * by_subject)),
  y_count = rpois(n, exp(0.5 + 0.5 * eta + 0.5 * by_batch + 0.6 * rnorm(n)))), 3))
write.csv(edges, "edges.csv", row.names = FALSE, quote = FALSE)
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)
named <- function(x, names) as.list(setNames(as.numeric(x), names))

## y = X alpha + F u, and the gene effects are Jx alpha + Jf u.
design <- function(case) {
  L <- laplacians[[if (is.null(case$laplacian)) "normalised" else case$laplacian]]
  X <- cbind(intercept = 1, dose = d$dose)
  if (case$model == "literal") {
    e <- eigen(L, symmetric = TRUE); zero <- e$values < 1e-9 * max(e$values)
    B <- cbind(diag(p)[, parent | founder], e$vectors[1:p, zero])
    R <- e$vectors[1:p, !zero] %*% diag(e$values[!zero]^-0.5)
    return(list(X = cbind(X, W, Z %*% B), F = Z %*% R, Jx = cbind(matrix(0, p, 2 + ncol(W)), B), Jf = R))
  }
  K <- solve((1 - case$rho) * diag(9) + case$rho * L)[1:p, 1:p]
  R <- sqrt(1 - case$e) * t(chol((1 - case$a) * K / mean(diag(K)) + case$a * p / 2 * diag(1 * parent)))
  w <- sqrt(case$e * p / ncol(W))
  list(X = X, F = cbind(Z %*% R, if (w) w * W), Jx = matrix(0, p, 2), Jf = cbind(R, if (w) matrix(0, p, ncol(W))))
}

with_nlme <- function(case, D, frame) {
  frame$F <- D$F; frame$all <- factor(1)
  random <- list(all = pdIdent(~ 0 + F))
  if (length(case$random)) random <- list(all = pdBlocked(list(pdIdent(~ 0 + F), pdIdent(~ 0 + batch))))
  correlation <- if (case$residual != "ar1") corCompSymm(form = ~ 1 | all / subject) else
    corARMA(if (case$name == "negative_ar1") -0.3 else 0.3, ~ time | all / subject, p = 1)
  fit <- lme(y ~ 0 + X, frame, random, correlation, control = lmeControl(msMaxIter = 500, msTol = 1e-12, apVar = FALSE))
  ratios <- diag(pdMatrix(fit$modelStruct$reStruct)$all)
  list(fit = fit, u = as.numeric(fit$coefficients$random$all)[1:ncol(D$F)], se = sqrt(diag(vcov(fit))), more = c(
    list(tau = fit$sigma^2 * ratios[[1]], sigma2 = fit$sigma^2,
         phi = as.numeric(coef(fit$modelStruct$corStruct, unconstrained = FALSE))),
    if (length(case$random)) list(batch_variance = fit$sigma^2 * tail(ratios, 1)[[1]])))
}

## lme4 takes a dense random design in the place of a stand-in factor's indicators.
with_lme4 <- function(case, D, frame) {
  frame$pathway <- factor(rep_len(1:ncol(D$F), n)); frame$sample <- factor(1:n)
  factors <- c(if (case$residual == "random_intercept") "subject", case$random, if (isTRUE(case$overdispersion)) "sample")
  formula <- reformulate(c("0", "X", sprintf("(1 | %s)", c("pathway", factors))), "y")
  swap <- function(m) {
    m$reTrms$Ztlist[["1 | pathway"]] <- as(t(unname(D$F)), "CsparseMatrix")
    m$reTrms$Zt <- do.call(rbind, m$reTrms$Ztlist); m
  }
  tight <- list(rhoend = 1e-10, maxfun = 2e5)
  if (case$family == "gaussian") {
    m <- swap(lFormula(formula, frame, REML = case$method == "REML"))
    deviance <- do.call(mkLmerDevfun, m); found <- optimizeLmer(deviance, "bobyqa", control = tight)
  } else {
    control <- glmerControl(tolPwrss = 1e-13)
    m <- swap(glFormula(formula, frame, family = case$family, control = control))
    deviance <- do.call(mkGlmerDevfun, c(m, list(control = control))); optimizeGlmer(deviance)
    deviance <- updateGlmerDevfun(deviance, m$reTrms)
    found <- optimizeGlmer(deviance, "bobyqa", stage = 2, control = tight)
  }
  fit <- mkMerMod(environment(deviance), found, m$reTrms, fr = m$fr)
  variances <- lapply(VarCorr(fit), as.numeric); modes <- ranef(fit, condVar = FALSE)
  list(fit = fit, u = modes$pathway[[1]], se = sigma(fit) * sqrt(diag(chol2inv(getME(fit, "RX")))), more = c(
    list(tau = variances$pathway), if (case$family == "gaussian") list(sigma2 = sigma(fit)^2),
    setNames(variances[factors], sprintf("%s_variance", factors)),
    if ("subject" %in% factors) list(subject_effects = named(modes$subject[[1]], 1:40))))
}

run <- function(name, response, model = "proper", family = "gaussian", residual = "independent",
                method = if (family == "gaussian") "REML" else "Laplace ML", ...) {
  case <- list(name = name, response = response, model = model, family = family, method = method, residual = residual, ...)
  if (model == "proper") case <- modifyList(list(rho = 0.9, a = 0, e = 0), case)
  D <- design(case)
  frame <- data.frame(y = d[[response]], subject = factor(d$subject), time = d$time, batch = factor(d$batch)); frame$X <- D$X
  result <- (if (residual %in% c("ar1", "compound_symmetry")) with_nlme else with_lme4)(case, D, frame)
  alpha <- fixef(result$fit); shown <- nzchar(colnames(D$X))
  c(case, list(tolerance = list(loglik = 1e-5, variance = 1e-3, effect = 2e-4, se = 1e-3), expected = c(result$more, list(
    loglik = as.numeric(logLik(result$fit)), gene_effects = named(D$Jx %*% alpha + D$Jf %*% result$u, genes),
    fixed = named(alpha[shown], colnames(D$X)[shown]), fixed_se = named(result$se[shown], colnames(D$X)[shown])))))
}

cases <- list(
  run("literal", "y", "literal"),
  run("literal_ml", "y", "literal", method = "ML"),
  run("literal_combinatorial", "y", "literal", laplacian = "combinatorial"),
  run("proper", "y"),
  run("blend_ml", "y", method = "ML", rho = 0.99, a = 0.5, e = 0.3),
  run("combinatorial", "y", laplacian = "combinatorial"),
  run("crossed", "y_crossed", residual = "random_intercept", random = "batch", e = 0.3),
  run("uneven_ar1_and_batch", "y_ar1", residual = "ar1", random = "batch"),
  run("negative_ar1", "y_alternating", residual = "ar1"),
  run("negative_compound_symmetry", "y_negative", residual = "compound_symmetry"),
  run("binomial_subjects", "y_binary", family = "binomial", residual = "random_intercept", e = 0.3),
  run("overdispersed_batches", "y_count", family = "poisson", random = "batch", overdispersion = TRUE))
write_json(list(
  versions = list(R = as.character(getRversion()), nlme = as.character(packageVersion("nlme")), lme4 = as.character(packageVersion("lme4"))),
  graph = list(genes = nodes, laplacian = unname(laplacians$normalised)), cases = cases),
  "expected.json", auto_unbox = TRUE, digits = I(10), pretty = TRUE)
